//! Tables of candidates.

use serde_json::{Value as Json, json};

use crate::support::{CommandOutput, TestDirectory};

const TABLE: &str = "grade,density,lot,additive\n304,7.9,007,None\n316L,8,012,\nTi é,,100,Mo\n";

/// Asks for every row of `table`.
fn ask_all(table: impl AsRef<[u8]>) -> CommandOutput {
    let directory = TestDirectory::new();
    directory.write("table", table);
    directory.run_shell("fobo ask --store s.db --candidates table --count 3")
}

fn read_rows(table: impl AsRef<[u8]>) -> Json {
    let output = ask_all(table).assert_success();
    let parse_row = |line: &str| line.parse::<Json>().unwrap()["params"].clone();
    let mut rows: Vec<_> = output.stdout.lines().map(parse_row).collect();
    rows.sort_by_key(|row| row["lot"].as_str().map(String::from));
    rows.into()
}

#[test]
fn saved_forms_give_the_same_candidates() {
    let expected = read_rows(TABLE);
    assert_eq!(expected[1], json!({"grade": "316L", "density": 8.0, "lot": "012"}));
    let semicolons = TABLE.replace(',', ";").replace('.', ",");
    for table in [
        format!("\u{feff}Alloys, 2024;;;\r\n;;;\r\n{}", semicolons.replace('\n', "\r\n")),
        "Alloys bought in 2024\n\ngrade   density  lot  additive\n304     7.9      007  None\n\
         316L    8        012\nTi é             100  Mo\n"
            .into(),
        TABLE.replace(',', "\t").replace("\t8\t", "\t8.0\t"),
        TABLE.lines().zip(["", "0", "1", "2"]).map(|(row, at)| format!("{at}, {row},\n")).collect(),
        r#"[{"grade": "304", "density": 7.9, "lot": "007", "additive": "None"},
            {"grade": "316L", "density": 8, "lot": "012"},
            {"grade": "Ti é", "density": null, "lot": "100", "additive": "Mo"}]"#
            .into(),
    ] {
        assert_eq!(read_rows(&table), expected, "{table}");
    }
    assert_eq!(read_rows(encoding_rs::WINDOWS_1252.encode(&semicolons).0), expected);
}

#[test]
fn ambiguous_tables_are_refused_by_line() {
    for (table, cause) in [
        ("a,1.5\nb,2\nc,3\n", "line 1 has the number"),
        ("name,x\na,1\nb,2 kg\nc,3\n", "line 3"),
        ("name,x\na,\"1,500\"\nb,2\nc,3\n", "decimals or thousands"),
        ("name,x\na,1\nb\nc,3\n", "line 3: the row has 1 cell"),
        ("name,x\na,1\nb,2\nTotal,3\n", "line 4"),
        ("name,x\n", "no rows"),
        ("", "empty"),
    ] {
        ask_all(table).assert_refused(cause);
    }
}

#[test]
fn run_tries_each_row_once_and_resumes_without_the_table() {
    let directory = TestDirectory::new();
    directory.write("lab/rows.csv", "name,x\na,3\nb,1\nc,2\nd,9\n");
    let study = "candidates = 'rows.csv'\ncommand = 'echo {x}'\nsubject_to = 'x <= 5'\nbudget = 2";
    directory.write("lab/s.toml", study);
    directory.run_shell("fobo run lab/s.toml --store s.db; rm -r lab").assert_success();
    let resume = "fobo run --store s.db --budget 9 --format json -- echo {x}";
    let summary = directory.run_shell(resume).assert_success().parse_json();
    assert_eq!([&summary["ending"], &summary["params"]["name"]], ["exhausted", "b"]);
    assert_eq!(directory.read_trials().len(), 3);
}
