//! The residuals of a least-squares fit at the best trial, and the parameters' standard errors.

use maud::{Markup, html};

use super::chart::{Chart, Color, Mark};
use super::format::{format_digits, format_integer, format_number, pluralize, truncate_label};
use super::scale::Scale;
use crate::analysis::Covariance;
use crate::study::Study;
use crate::trial::Trial;

/// The limit on the rows of the table of estimates.
const MAX_ROWS: usize = 50;

pub fn build_chart(study: &Study) -> Option<Chart> {
    let best = study.best()?;
    let values = &best.outcome.as_ref()?.residuals.as_ref()?.values;
    let scale = Scale::from_values(values.iter().copied().chain([0.0])).into_linear();
    let last_index = values.len().saturating_sub(1);
    let title = format!("{} of trial {}", pluralize(values.len(), "residual"), best.number);
    let mut chart = Chart::new("index", Scale::from_count(last_index), &title, scale);
    chart.add_points(Mark::DashedLine, Color::Plain, "", [(0.0, 0.0), (last_index as f64, 0.0)]);
    chart.add_points(
        Mark::Dots,
        Color::Model,
        "",
        (0..).map(f64::from).zip(values.iter().copied()),
    );
    Some(chart)
}

pub fn render_section(study: &Study) -> Markup {
    let Some((best, chart)) = study.best().zip(build_chart(study)) else { return html! {} };
    html! {
        section #residuals {
            h2 { "How good is the fit?" }
            @if let Some(covariance) = study.compute_covariance() { (render_estimates(best, &covariance)) }
            @else {
                p { "There are no standard errors: they need a Jacobian, or more trials near the best one." }
            }
            (chart)
        }
    }
}

fn render_estimates(best: &Trial, covariance: &Covariance) -> Markup {
    let (params, errors) = (best.params.space().params(), &covariance.standard_errors);
    let indices = Vec::from_iter((0..params.len()).filter(|&index| !errors[index].is_nan()));
    let find_strongest_correlation = |index: usize| {
        let others = indices.iter().filter(|&&other| other != index);
        let correlations = others
            .map(|&other| (other, covariance.matrix[index][other] / errors[index] / errors[other]));
        correlations
            .filter(|(_, rho)| rho.is_finite())
            .max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))
    };
    html! {
        @if covariance.degrees_of_freedom > 0 {
            p {
                "The residual standard deviation is " b { (format_number(covariance.residual_sd)) }
                ". Degrees of freedom: " (format_integer(covariance.degrees_of_freedom)) "."
            }
        } @else {
            p { "There are too few residuals to estimate their variance." }
        }
        div.scroll { table {
            thead { tr {
                th { "parameter" } th { "estimate" } th { "standard error" } th { "strongest correlation" }
            } }
            tbody {
                @for &index in indices.iter().take(MAX_ROWS) {
                    tr {
                        td { (truncate_label(&params[index].name)) }
                        td { (format_digits(best.params[index], 6)) }
                        td { @if errors[index].is_finite() { (format_digits(errors[index], 3)) } @else { "undetermined" } }
                        td {
                            @if let Some((other, rho)) = find_strongest_correlation(index) {
                                (format!("{rho:.3}")) " with " (truncate_label(&params[other].name))
                            }
                        }
                    }
                }
            }
        } }
        p.note {
            "Standard errors assume independent residuals of equal variance, and ignore bounds and "
            "inequality constraints. A pattern in the residuals suggests that they are too small. "
            @if covariance.is_jacobian_estimated { "The Jacobian is estimated from nearby trials. " }
            @if indices.len() > MAX_ROWS {
                "The table holds the first " (MAX_ROWS) " of " (pluralize(indices.len(), "parameter")) "."
            }
        }
    }
}
