//! `fobo report` of several stores, and of a study that goes on.

use crate::support::{CommandOutput, TestDirectory, wait_until};

#[test]
fn several_stores_give_one_page() {
    let directory = TestDirectory::new();
    for store in ["first.db", "second.db"] {
        let run = format!("fobo run --store {store} -p x=0..1 --budget 2 -- echo {{x}}");
        directory.run_shell(&run).assert_success();
    }
    let output = directory.run_shell("fobo report first.db --store second.db").assert_success();
    let page = directory.read(output.stdout.trim());
    assert!(page.contains("first.db") && page.contains("second.db"));
    directory.run_shell("fobo report first.db second.db -o second.db").assert_refused("store");
}

#[test]
fn watched_page_follows_store_and_ends_static() {
    let directory = TestDirectory::new();
    directory.run_shell("fobo ask --store s.db -p x=0..1").assert_success();
    let watcher = directory.spawn("exec fobo report s.db --watch");
    wait_until(|| directory.get_path("s.html").exists());
    directory.run_shell("fobo tell --store s.db 0 4321").assert_success();
    wait_until(|| directory.read("s.html").contains(">4321<"));
    let live_page = directory.read("s.html");
    directory.run_shell(&format!("kill -INT {}", watcher.id())).assert_success();
    assert_eq!(CommandOutput::wait_for(watcher).assert_success().stdout, "s.html\n");
    let static_page = directory.run_shell("fobo report s.db -o -").assert_success().stdout;
    assert_eq!(directory.read("s.html"), static_page);
    assert_ne!(live_page, static_page);
}
