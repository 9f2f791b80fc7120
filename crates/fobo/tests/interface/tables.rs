//! The table of trials.

use fobo::table::{Cell, Column, Table};
use fobo::{Constraint, Method, Outcome, Param};
use serde_json::json;

use crate::{space, study};

#[test]
fn table_has_columns_in_use_and_unambiguous_titles() {
    let space = space([Param::float("cost", 0.0, 1.0), Param::choice("params.cost", ["a"])]);
    let mut study = study(&space, Method::Sobol);
    for violation in [2.0, 0.5] {
        let number = study.ask().unwrap().number;
        study.report_step(number, Some(5), f64::NAN).unwrap();
        let mut outcome = Outcome { cost: Some(3.0), ..(1.0, vec![2.0]).into() };
        outcome.info.insert("epochs".into(), json!(7));
        study.tell(number, outcome.subject_to(Constraint::at_most_zero(violation))).unwrap();
    }
    let trials = Vec::from_iter(study.trials());
    let table = Table::new(&study, &trials).with_info_keys();
    assert_eq!(
        table.get_titles().join(" "),
        "number state params.cost params.params.cost value constraint_0 feasible gradient.cost \
         origin seed started_at duration cost step_count curve info.epochs"
    );
    let columns = [Column::Param(1), Column::Feasible, Column::Curve, Column::InfoKey(0)];
    let expected =
        [Cell::Text("a"), Cell::Bool(false), Cell::Json(json!([[5, "NaN"]])), Cell::Int(7)];
    assert_eq!(columns.map(|column| table.get_cell(trials[0], column)), expected.map(Some));
    assert_eq!(study.least_infeasible().unwrap().violation(), Some(0.5));
}
