//! The report's charts by kind, as JSON for another renderer.

use serde_json::json;

use super::chart::Chart;
use super::objective::{MIN_MODEL_TRIALS, Objective};
use super::{
    baseline, contour, curves, diagnostics, history, outcomes, parallel, parameters, residuals,
    timeline, warm_start,
};
use crate::error::{Error, Result, require};
use crate::study::Study;

/// A kind of chart: its name, how it is built, and what a study needs for it.
struct ChartKind(&'static str, Builder, Requirement);

enum Builder {
    PerObjective(fn(&Objective) -> Option<Chart>),
    PerStudy(fn(&Study, &[Objective]) -> Vec<Chart>),
}

enum Requirement {
    Model,
    Other(&'static str),
}

const CHART_KINDS: &[ChartKind] = {
    use Builder::{PerObjective, PerStudy};
    use Requirement::{Model, Other};
    &[
        ChartKind("history", PerObjective(|o| Some(history::build_chart(o))), Other("")),
        ChartKind(
            "curves",
            PerObjective(curves::build_curve_chart),
            Other("a trial with a finite report"),
        ),
        ChartKind(
            "early-values",
            PerObjective(curves::build_correlation_chart),
            Other("5 complete curves with different values"),
        ),
        ChartKind(
            "warm-start",
            PerStudy(|study, _| Vec::from_iter(warm_start::build_chart(study))),
            Other("an earlier study"),
        ),
        ChartKind(
            "residuals",
            PerStudy(|study, _| Vec::from_iter(residuals::build_chart(study))),
            Other("a best trial with residuals"),
        ),
        ChartKind(
            "random-search",
            PerObjective(|o| baseline::build_chart(o, &o.compare_with_random_search())),
            Other("a model's trial, and 5 distinct feasible values from exploration"),
        ),
        ChartKind("cross-validation", PerObjective(diagnostics::build_chart), Model),
        ChartKind("importances", PerObjective(parameters::build_importance_chart), Model),
        ChartKind(
            "slices",
            PerStudy(|_, all| all.iter().flat_map(parameters::build_slice_charts).collect()),
            Model,
        ),
        ChartKind(
            "contour",
            PerObjective(|o| Some(contour::build_chart(o)?.0)),
            Other("a model that depends on two numeric parameters"),
        ),
        ChartKind(
            "parallel-coordinates",
            PerStudy(|study, all| Vec::from_iter(parallel::build_chart(study, all))),
            Other("a result at full fidelity"),
        ),
        ChartKind(
            "front",
            PerStudy(|study, all| outcomes::build_front_charts(all, &study.pareto_front())),
            Other("several objectives and a feasible trial"),
        ),
        ChartKind(
            "timeline",
            PerStudy(|study, _| Vec::from_iter(timeline::build_chart(study))),
            Other("a trial with a start time"),
        ),
    ]
};

impl Study {
    /// The report's charts of one kind, such as `history`, as a JSON list. It is the input of
    /// Python's `Study.plot`, and its format may change with any release.
    #[doc(hidden)]
    pub fn serialize_charts(&self, kind: &str) -> Result<String> {
        let Some(ChartKind(_, builder, requirement)) = CHART_KINDS.iter().find(|k| k.0 == kind)
        else {
            let names = Vec::from_iter(CHART_KINDS.iter().map(|kind| kind.0)).join(", ");
            return Err(Error::Invalid(format!("`kind` must be one of {names}, got {kind:?}")));
        };
        let objectives = Objective::list(self);
        let charts = match builder {
            Builder::PerObjective(build) => objectives.iter().filter_map(build).collect(),
            Builder::PerStudy(build) => build(self, &objectives),
        };
        let requirement = match requirement {
            Requirement::Model => &format!("{MIN_MODEL_TRIALS} complete trials whose values vary"),
            Requirement::Other(text) => *text,
        };
        require!(!charts.is_empty(), "the study has no {kind:?} chart, which needs {requirement}");
        Ok(json!(charts).to_string())
    }
}
