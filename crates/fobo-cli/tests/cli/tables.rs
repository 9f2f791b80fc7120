//! `trials`, `report` and `import`.

use std::fmt::Write;

use rand::{RngExt, SeedableRng};
use serde_json::{Value as Json, json};

use crate::support::TestDirectory;

const SPACE: &str = "-p x=-1..2000 -p depth=1..8:int -p act=relu,tanh";
const CLEAN: &str = "x,depth,act,value,gradient.x\n0.5,3,relu,1.25,-2\n-0.25,8,tanh,1e-3,\n";

fn import_into_new_store(flags: &str, table: impl AsRef<[u8]>) -> Vec<Json> {
    let directory = TestDirectory::new();
    directory.import(flags, table).assert_success();
    directory.read_trials()
}

#[test]
fn table_format_variants_import_identically() {
    let clean = import_into_new_store(SPACE, CLEAN);
    assert_eq!(clean[0]["params"], json!({"x": 0.5, "depth": 3, "act": "relu"}));
    assert_eq!([&clean[0]["gradient"]["x"], &clean[1]["value"]], [-2.0, 1e-3]);
    for table in [
        "Value,ACT,Gradient X,Depth,X\n1.25,ReLU,-2,3.0,0.5\n0.001,tanh,,8.0,−0.25",
        &format!("\u{feff}{}\r\n,,,,\r\n  \r\n", CLEAN.replace('\n', "\r\n\r\n")),
        &CLEAN.replace('\n', ",\r"),
        &CLEAN.replace(',', "\t"),
        &CLEAN.replace(',', ", ").replace("relu", "\"relu\""),
        "x;depth;act;value;gradient.x\n0,5;3;relu;1,25;-2\n-0,25;8;tanh;1,0E-03;\n",
        "x,depth,act,value,grad_x\n\"0,5\",3,relu,\"1,25\",-2\n\"-0,25\",8,tanh,\"0,001\",\n",
        &format!("Runs of May, by \"value\n\nx\n{CLEAN}"),
        ",number,value,params_act,params_depth,params_x,grad_x,state\n\
         0,0,1.25,relu,3,0.5,-2,COMPLETE\n1,1,0.001,tanh,8,-0.25,,COMPLETE\n2,2,,tanh,8,0,,RUNNING",
        r#"[{"x": 0.5, "depth": 3, "act": "relu", "value": 1.25, "gradient": [-2]},
            {"params": {"act": "tanh", "depth": 8.0, "x": "-0.25"}, "value": 1e-3}]"#,
        r#"{"x": 0.5, "depth": 3, "act": "relu", "value": 1.25, "gradient": {"x": -2}}
           {"x": -0.25, "depth": 8, "act": "tanh", "value": 1e-3, "gradient": null}"#,
    ] {
        assert_eq!(import_into_new_store(SPACE, table), clean, "{table}");
    }
    assert_eq!(
        import_into_new_store(&format!("{SPACE} --value loss"), CLEAN.replace("value", "Loss")),
        clean
    );
}

#[test]
fn invalid_row_aborts_import_with_line_number() {
    let directory = TestDirectory::new();
    for (row, cause) in [
        ("2001,3,relu,1,", "is not in"),
        ("0,2.5,relu,1,", "\"depth\""),
        ("0,3,gelu,1,", "`gelu`"),
        (",3,relu,1,", "no value"),
        ("0,3,relu,,", "empty"),
        ("0,3,relu,n/a,", "`n/a`"),
        ("0,3,relu,1", "4 cells"),
        ("0,3,relu,1,5,2", "6 cells"),
        ("\"1,500\",3,relu,1,", "thousands"),
        ("0,3,relu,1,\"2\n0,3,relu,1,", "never closed"),
    ] {
        for line_end in ["\n", "\r\n", "\r"] {
            let table = format!("Title\n{CLEAN}\n{row}\n").replace('\n', line_end);
            directory.import(SPACE, table).assert_refused(cause).assert_contains("line 6");
        }
    }
    let json = "[\n{\"x\": 0, \"depth\": 1, \"act\": \"relu\", \"value\": -Infinity},\n{\"x\": 0, \"value\": 1}]";
    directory.import(SPACE, json).assert_refused("line 3");
    directory
        .import(SPACE, "x,depth,act,value,standard_error\n0,1,relu,1,1\n0,1,relu,1,-1")
        .assert_refused("line 3");
    assert!(!directory.get_path("s.db").exists());
}

#[test]
fn ambiguous_table_is_rejected() {
    let directory = TestDirectory::new();
    for (table, cause) in [
        ("", "empty"),
        ("x,value\n", "no trials"),
        ("1,2\n3,4\n", "header"),
        ("x,loss\n1,2\n", "--value"),
        ("y,value\n1,2\n", "no column `x`"),
        ("x,X,value\n1,2,3\n", "mean the same"),
        ("x,value,constraint_1\n1,2,3\n", "counted from 0"),
        ("x\tvalue\n1,500\t2\n", "decimals or thousands"),
        ("x;value\n1.500;2\n", "decimals or thousands"),
        ("x;value\n1.500;2,5\n", "one decimal mark"),
        ("run,x,value\na,1,2\nTotal,1,2\n", "summary"),
    ] {
        directory.import("-p x=0..2000", table).assert_refused(cause);
    }
    directory
        .import("-p x=0..2000", format!("x,value{}", ",".repeat(500_000)))
        .assert_refused("500000 columns");
    std::fs::File::create(directory.get_path("huge")).unwrap().set_len(2 << 30).unwrap();
    directory.run_shell("fobo import huge --store s.db").assert_refused("1024 MiB");
    assert!(!directory.get_path("s.db").exists());
}

#[test]
fn import_reports_skipped_rows_and_columns() {
    let directory = TestDirectory::new();
    let table = "May\nx,value,operator,state\n1,2,A,\n1,2,B,\n2,nan,A,\n3,,B,running\n";
    let output = directory
        .import("-p x=0..9", table)
        .assert_success()
        .assert_contains("ignored (all above line 2), `operator`");
    assert_eq!(
        output.stdout,
        "imported 3 trials, 1 of them failed or pruned, 1 skipped as still running\n"
    );
    directory
        .import("", format!("{table}4,1,A,\n"))
        .assert_success()
        .assert_contains("1 trial, 3 skipped as already in");
}

#[test]
fn export_and_import_round_trip_exactly() {
    let labels = ["=1+1", "'=2", " a, \"b\"\n", "-3", "@x", "é", "0.10", "1", "true", ""];
    let space = format!(
        "-p x=-1e300..1e300 -p value=0..1 -p seed=0..9:int -p {} -p 'm=0..1 when c=1,true' \
         --goal minimize,maximize",
        shlex::try_quote(&format!("c={}", json!(labels))).unwrap()
    );
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let mut any = || (rng.random::<f64>() - 0.5) * 10f64.powi(rng.random_range(-320..300));
    let record = |n: usize| {
        let params =
            json!({"x": any(), "value": 0.1, "seed": n % 10, "c": labels[n % 10], "m": 0.3});
        let mut measure = || json!({"value": any(), "gradient": {"x": any()}, "slope": any()});
        let (first, mut equality) = (measure(), measure());
        (equality["tolerance"], equality["standard_error"]) = (json!(0.1), json!(0.2));
        match n % 7 {
            0 => json!({"params": params, "state": "failed", "failure": "=broke,\n\"badly\""}),
            _ => json!({
                "params": params, "values": [first, -0.0], "constraints": [any(), equality],
                "direction": {"x": 1.5}, "info": {"path": "a,b", "loss": [any()]},
            }),
        }
    };
    let directory = TestDirectory::new();
    directory.import(&space, (0..200).map(record).collect::<Json>().to_string()).assert_success();
    let export = |directory: &TestDirectory, format| {
        directory
            .run_shell(&format!("fobo trials --store s.db --format {format}"))
            .assert_success()
            .stdout
    };
    for format in ["csv", "json"] {
        let copy = TestDirectory::new();
        copy.import(&space, export(&directory, format))
            .assert_success()
            .assert_contains("imported 200");
        assert_eq!(export(&copy, "json"), export(&directory, "json"));
    }
    let csv = export(&directory, "csv");
    for record in csv::Reader::from_reader(csv.as_bytes()).records() {
        assert!(!record.unwrap().iter().any(|cell| cell.starts_with(['=', '@'])));
    }
}

#[test]
fn row_violating_known_constraint_is_infeasible() {
    let directory = TestDirectory::new();
    directory.import("-p x=0..9 --subject-to 'x >= 5'", "x,value\n1,1\n7,7\n").assert_success();
    assert_eq!(directory.read_column("/feasible")[0], false);
    directory
        .run_shell("fobo trials --store s.db --format csv")
        .assert_success()
        .assert_contains("1.0,false")
        .assert_contains("7.0,true");
}

#[test]
fn text_table_is_aligned() {
    let directory = TestDirectory::new();
    directory.import(SPACE, CLEAN).assert_success();
    let table = "\
        number  state     x      depth  act   value  origin  started_at  duration\n\
        0       complete  0.5    3      relu  1.25   added\n\
        1       complete  -0.25  8      tanh  0.001  added\n";
    assert_eq!(directory.run_shell("fobo trials --store s.db").assert_success().stdout, table);
}

#[test]
fn broken_pipe_is_not_an_error() {
    let directory = TestDirectory::new();
    let mut table = String::from("x,value\n");
    (0..5000).for_each(|n| writeln!(table, "{n},{n}").unwrap());
    directory
        .import("-p x=0..5000", table)
        .assert_success()
        .assert_contains("imported 5000 trials");
    let output = directory
        .run_shell("(fobo trials --store s.db --format csv; echo $? >&2) | head -n 1")
        .assert_success();
    assert_eq!(
        (&*output.stdout, &*output.stderr),
        ("number,state,x,value,origin,seed,started_at,duration\n", "0\n")
    );
}

#[test]
fn report_escapes_choice_labels() {
    let directory = TestDirectory::new();
    directory
        .import("-p 'c=<script>alert(1)</script>,b'", "c,value\n<script>alert(1)</script>,1\nb,2")
        .assert_success();
    directory.run_shell("fobo report --store s.db").assert_success().assert_contains("s.html");
    let page = directory.read("s.html");
    assert!(page.contains("&lt;script&gt;alert(1)") && !page.contains("<script>alert(1)"));
    assert_eq!(
        directory.run_shell("fobo report --store s.db --output -").assert_success().stdout,
        page
    );
    directory
        .run_shell("fobo report --store s.db --output ./s.db")
        .assert_refused("overwrite the store");
    assert_eq!(directory.read_trials().len(), 2);
}
