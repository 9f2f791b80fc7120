//! Imports of the tables that people and other tools make, and typed choices.

use serde_json::{Value as Json, json};

use crate::support::{TestDirectory, as_number};

fn import_into_new_store(flags: &str, table: impl AsRef<[u8]>) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.import(flags, table).assert_success();
    directory
}

#[test]
fn empty_cell_is_none_or_inactive() {
    let flags = "-p depth=4,8,None -p 'm=0..1 when depth=4' -p 'k=None,a when depth=8'";
    let table = "param_depth,m,k,value\n4.0,0.5,,1\n,,,2\n8,NA,,3\nNaN,<NA>,NA,4\n";
    let expected = json!([
        {"depth": 4, "m": 0.5}, {"depth": null}, {"depth": 8, "k": null}, {"depth": null}
    ]);
    assert_eq!(import_into_new_store(flags, table).read_column("/params"), expected);
    for choices in ["a,b", r#"[null,""]"#] {
        let output = TestDirectory::new().import(&format!("-p 'c={choices}'"), "c,value\n,1\n");
        output.assert_refused("no value");
    }
}

#[test]
fn typed_choices_reach_the_program_and_survive_export() {
    let options = json!([1, "1", true, "true", null, "None", "", 2.5, [3, 4]]);
    let flag = format!("-p 'c={options}'");
    let directory = TestDirectory::new();
    let script =
        r#"printf %s "$FOBO_PARAM_c" >&2; echo "{\"value\": 0, \"info\": $(cat {params})}""#;
    directory.run(&format!("{flag} --method random --budget 9"), script).assert_success();
    let actual = directory.read_column("/params/c");
    assert_eq!(directory.read_column("/info/c"), actual);
    for option in options.as_array().unwrap() {
        let number = actual.as_array().unwrap().iter().position(|value| value == option).unwrap();
        let text = option.as_str().map_or(option.to_string(), Into::into);
        assert_eq!(directory.read(&format!("s.db.trials/{number}/stderr.log")), text);
    }
    for format in ["csv", "json"] {
        let export = directory.run_shell(&format!("fobo trials --store s.db --format {format}"));
        assert_eq!(import_into_new_store(&flag, export.stdout).read_column("/params/c"), actual);
    }
}

#[test]
fn python_spellings_are_typed_but_keep_their_text() {
    let directory = TestDirectory::new();
    let flags = "-p a=True,False -p b=None,3.10 --x0 a=false,b=None --x0 a=True,b=3.10 --budget 2";
    directory.run(flags, "echo {a} {b} >> seen; echo 1").assert_success();
    assert_eq!(directory.read("seen"), "False None\nTrue 3.10\n");
    let expected = json!([{"a": false, "b": null}, {"a": true, "b": "3.10"}]);
    assert_eq!(directory.read_column("/params"), expected);
}

#[test]
fn aligned_tables_are_imported() {
    let flags = "-p learning_rate=0..1 -p 'act=relu,leaky relu' -p 'm=0..1 when act=relu'";
    let expected = "learning_rate,act,m,value\n0.25,relu,0.5,4.5\n0.5,leaky relu,,3\n";
    let expected = import_into_new_store(flags, expected).read_trials();
    for table in [
        "%eval_id learning_rate act m value\n1 0.25 relu 0.5 4.5\n2  0.5 \"leaky relu\" NA 3\n",
        "# learning_rate act m value\r\n0.25 relu 0.5 4.5\r\n# note\r\n0.5 \"leaky relu\" nan 3\r\n",
        "learning rate  act         m    value\n\
         -------------  ----------  ---  -----\n\
         0.25           relu        0.5  4.5\n\
         0.5            leaky relu       3\n",
        "   learning_rate         act    m  value\n\
         0           0.25        relu  0.5    4.5\n\
         1           0.50  leaky relu  NaN    3.0\n",
        "| learning_rate | act | m | value |\n|--:|:--|---|---|\n\
         | 0.25 | relu | 0.5 | 4.5 |\n| 0.5 | leaky relu | | 3 |\n",
    ] {
        assert_eq!(import_into_new_store(flags, table).read_trials(), expected, "{table}");
    }
    let ragged = "x y value\n0.125 0.5 1\n0.5 2\n";
    TestDirectory::new().import("-p x=0..1 -p y=0..9", ragged).assert_refused("line 3");
}

#[test]
fn windows_1252_is_decoded() {
    for label in ["crème", "é", "200 °C", "µm", "Größe", "5 €", "año", "Ø", "a–b"] {
        let table = format!("durée;c;value\r\n0,5;{label};6,1\r\n");
        let bytes = encoding_rs::WINDOWS_1252.encode(&table).0;
        let directory = import_into_new_store(&format!("-p durée=0..1 -p 'c=z,{label}'"), bytes);
        assert_eq!(directory.read_column("/params"), json!([{"durée": 0.5, "c": label}]));
    }
}

#[test]
fn xlsx_is_imported() {
    // Notes, then a table at B3 with a formula, a boolean and an empty cell, then two other tables.
    let workbook = include_bytes!("../data/trials.xlsx");
    let directory = TestDirectory::new();
    let flags = "-p x=0..2000 -p bias=true,false -p depth=4,None";
    directory.import(flags, workbook).assert_success().assert_contains("(sheet `Notes`)");
    let expected = json!([
        {"x": 1.234, "bias": true, "depth": 4}, {"x": 1e-7, "bias": false, "depth": null}
    ]);
    assert_eq!(directory.read_column("/params"), expected);
    assert_eq!(directory.read_column("/value"), json!([2.468, 0.1]));

    let directory = TestDirectory::new();
    directory.import("-p y=0..99999", workbook).assert_refused("`Errors`, `Dates`");
    directory
        .import("-p y=0..9 --sheet Errors", workbook)
        .assert_refused("line 3")
        .assert_contains("#DIV/0!");
    directory.import("-p y=0..99999 --sheet Dates", workbook).assert_refused("2024-01-02");
    directory.import("-p y=0..9 --sheet Missing", workbook).assert_refused("the sheets are");
    directory.import("-p y=0..9", &workbook[..999]).assert_refused("not valid .xlsx");
}

#[test]
fn row_marked_infeasible_keeps_its_value_but_is_not_best() {
    let json = r#"[{"x": 0.1, "value": 1, "feasible": false}, {"x": 0.9, "value": 7}]"#;
    for table in ["x,value,feasible\n0.1,1,FALSE\n0.9,7,yes\n", json] {
        let directory = TestDirectory::new();
        directory.import("-p x=0..1", table).assert_contains("1 of them infeasible");
        assert_eq!(directory.read_column("/value"), json!([1.0, 7.0]));
        assert_eq!(directory.read_best()["value"], 7.0);
    }
    TestDirectory::new()
        .import("-p x=0..1", "x,value,feasible\n0,1,maybe\n")
        .assert_refused("`maybe`");
}

#[test]
fn exported_trial_outside_space_is_feasible_in_wider_space() {
    let directory = TestDirectory::new();
    let output = directory.import("-p x=0..9 --subject-to 'x >= 5'", "x,value\n1,1\n7,7\n");
    output.assert_contains("never the best (line 2)");
    directory.run_shell("fobo best --store s.db").assert_contains("cannot be the best (trial 0)");
    for format in ["csv", "json"] {
        let export = directory.run_shell(&format!("fobo trials --store s.db --format {format}"));
        assert_eq!(import_into_new_store("-p x=0..9", export.stdout).read_best()["value"], 1.0);
    }
}

#[test]
fn rounded_mixtures_are_projected_and_wrong_ones_are_reported() {
    let flags = "-p a=0..100 -p b=0..100 -p c=0..100 --subject-to 'a + b + c = 100' --maximize";
    let table = "a,b,c,value\n50,50,0,2\n44.12,52.47,3.44,9\n33,33,33,3\n50,40.5,8,99\n";
    let directory = TestDirectory::new();
    let output = directory.import(flags, table).assert_success();
    output
        .assert_contains("only by rounding (line 3, 4)")
        .assert_contains("never the best (line 5)");
    let best = directory.read_best();
    assert_eq!(best["value"], 9.0);
    let shares = ["a", "b", "c"].map(|name| as_number(&best["params"][name]));
    assert!((shares.iter().sum::<f64>() - 100.0).abs() < 1e-7 && (shares[0] - 44.12).abs() < 0.02);
    directory.import("", table).assert_contains("4 skipped as already");
}

#[test]
fn optuna_constraints_and_pruned_rows_are_imported() {
    // From trials_dataframe() of Optuna 5.1, with constraints_func and with set_constraint.
    let listed = include_str!("../data/optuna_listed.csv");
    let named = include_str!("../data/optuna_named.csv");
    for table in [listed, named, include_str!("../data/optuna_named.json")] {
        let directory = TestDirectory::new();
        let output = directory.import("-p x=0..1 -p b=True,False -p d=None,3,8", table);
        let output = output.assert_success().assert_contains("2 of them infeasible");
        output.assert_contains("1 skipped as failed or pruned with missing parameters");
        let trials = directory.read_timed_trials("s.db");
        assert!(trials[1]["failure"].as_str().unwrap().contains("intermediate value 0.002"));
        assert_eq!(trials[0]["constraints"].as_array().unwrap().len(), 2);
        assert_eq!(trials[0]["duration"].is_f64(), !table.starts_with('['));
        assert_eq!(directory.read_best()["number"], 0);
    }
}

#[test]
fn warning_about_many_ignored_columns_is_short() {
    let titles: String = (0..300).map(|index| format!(",metric_{index}")).collect();
    let table = format!("x,value{titles}\n1,2{}\n", ",0".repeat(300));
    let output = TestDirectory::new().import("-p x=0..1", table).assert_contains("and 294 more");
    assert!(output.stderr.len() < 200);
}

/// Fills in the values of the first two rows of a batch, after `edit` has changed each row.
fn fill_batch(batch: &str, edit: impl Fn(&mut [String])) -> String {
    let fill_row = |(index, line): (usize, &str)| {
        let mut cells: Vec<String> = line.split(',').map(Into::into).collect();
        if (1..3).contains(&index) {
            cells[3] = index.to_string();
            edit(&mut cells);
        }
        cells.join(",") + "\n"
    };
    batch.lines().enumerate().map(fill_row).collect()
}

#[test]
fn filled_in_batch_completes_running_trials() {
    let edits: [fn(&mut [String]); 4] = [
        |_| {},
        |cells| cells[1] = "complete".into(),
        |cells| cells[2] = format!("{:.3}", cells[2].parse::<f64>().unwrap()),
        |cells| cells[0].clear(),
    ];
    for edit in edits {
        let directory = TestDirectory::new();
        let batch = directory
            .run_shell("fobo ask --store s.db -p x=0..1 --method random -n 3 --format csv");
        let (points, table) = (directory.read_column("/params"), fill_batch(&batch.stdout, edit));
        directory.import("", &table).assert_contains("2 of them previously running");
        directory.import("", &table).assert_contains("imported 0 trials, 2 skipped as already");
        assert_eq!(directory.read_column("/value"), json!([1.0, 2.0, null]));
        assert_eq!(directory.read_column("/params"), points);
    }
}

#[test]
fn edited_batch_never_attaches_a_result_to_another_point() {
    let directory = TestDirectory::new();
    let ask = "fobo ask --store s.db -p x=0..1 --at x=0.25";
    let mut asked: Json = directory.run_shell(ask).parse_json();
    let header = "number,state,x,value\n";
    directory.import("", format!("{header}0,running,0.3,5")).assert_contains("added as new trials");
    assert_eq!(directory.read_column("/value"), json!([null, 5.0]));
    asked["value"] = 6.into();
    directory.import("", asked.to_string()).assert_success();
    directory.import("", format!("{header}0,running,0.25,7")).assert_refused("already ended");
    assert_eq!(directory.read_column("/value"), json!([6.0, 5.0]));
}

#[test]
fn batch_takes_residuals_and_equality_constraints() {
    let directory = TestDirectory::new();
    let first = r#"{"x": 0, "residuals": [1, 2], "constraints": [{"value": 0, "tolerance": 0.1}]}"#;
    directory.import("-p x=0..1", first).assert_success();
    let batch = directory.run_shell("fobo ask --store s.db --at x=1 --format csv").stdout;
    assert!(batch.starts_with("number,state,x,value,constraint_0,residuals,"), "{batch}");
    directory.import("", batch.replace("1.0,,,", "1.0,,0.05,\"[0, 1]\"")).assert_success();
    assert_eq!(directory.read_column("/value"), json!([5.0, 1.0]));
    assert_eq!(directory.read_best()["number"], 1);
}

#[test]
fn titles_may_contain_line_breaks() {
    let table = "\"Learning\r\nrate\",\"Room\n(°C)\",value\r\n0.5,21,3\r\n";
    let directory = import_into_new_store("-p learning_rate=0..1", table);
    assert_eq!(directory.read_column("/params"), json!([{"learning_rate": 0.5}]));
}

#[test]
fn json_below_a_comment_is_not_taken_for_a_header() {
    let json = "// May\n[{\"x\": 0.5, \"value\": 1}]";
    TestDirectory::new().import("-p x=0..1", json).assert_refused("starts with `// May`");
}
