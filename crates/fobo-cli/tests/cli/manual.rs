//! The examples of the manual, run as they are written.

use crate::support::TestDirectory;

const DOCS_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");
/// In order, since a later page uses the stores of an earlier one.
const PAGES: [&str; 3] = ["command-line", "program-files", "tables"];

#[test]
fn manual_examples_run() {
    let directory = TestDirectory::new();
    let read_page = |name| std::fs::read_to_string(format!("{DOCS_DIRECTORY}/{name}.md")).unwrap();
    let manual = PAGES.map(read_page).concat();
    let mut scripts = 0;
    for block in manual.split("```").skip(1).step_by(2) {
        let (heading, code) = block.split_once('\n').unwrap();
        if let Some((_, name)) = heading.split_once(" title=") {
            directory.write(name.trim_matches('"'), code);
        } else if heading == "sh" {
            directory.run_shell(code).assert_success();
            scripts += 1;
        }
    }
    assert!(scripts > 5);
}
