//! Stationarity, multipliers and covariance at the best trial, as text and as JSON.

use std::io::{self, Write};

use fobo::{Covariance, Space, Stationarity, Study};
use serde_json::{Value as Json, json};

use crate::point::convert_vector_to_json;
use crate::text::{convert_number_to_json, escape_controls, format_rounded, format_short_list};

#[derive(Default)]
pub struct Diagnostics {
    /// `None` without gradients.
    stationarity: Option<Stationarity>,
    /// `None` without residuals.
    covariance: Option<Covariance>,
}

impl Diagnostics {
    pub fn compute(study: &Study) -> Self {
        Self { stationarity: study.compute_stationarity(), covariance: study.compute_covariance() }
    }

    /// Adds its keys to the JSON of the best trial.
    pub fn insert_json(&self, summary: &mut Json, space: &Space) {
        if let Some(stationarity) = &self.stationarity {
            summary["stationary"] = stationarity.is_stationary.into();
            summary["optimality"] = convert_number_to_json(stationarity.optimality);
            summary["multipliers"] = json!(stationarity.multipliers);
            summary["linear_multipliers"] = json!(stationarity.linear_multipliers);
            summary["bound_multipliers"] =
                convert_vector_to_json(space, &stationarity.bound_multipliers);
        }
        if let Some(covariance) = &self.covariance {
            let convert_row = |row: &Vec<f64>| -> Json {
                row.iter().copied().map(convert_number_to_json).collect()
            };
            summary["covariance"] = covariance.matrix.iter().map(convert_row).collect();
            summary["standard_errors"] = convert_vector_to_json(space, &covariance.standard_errors);
            summary["residual_sd"] = convert_number_to_json(covariance.residual_sd);
            summary["degrees_of_freedom"] = covariance.degrees_of_freedom.into();
        }
    }

    /// `run` needs no such sentence, since its message on how it ended has one.
    pub fn describe_stationarity(&self) -> Option<String> {
        let stationarity = self.stationarity.as_ref()?;
        Some(format!(
            "the best trial is {}stationary (first-order optimality {})",
            if stationarity.is_stationary { "" } else { "not " },
            format_rounded(stationarity.optimality)
        ))
    }

    pub fn write_text(&self, out: &mut impl Write, space: &Space) -> io::Result<()> {
        let names = || space.params().iter().map(|param| escape_controls(&param.name));
        if let Some(stationarity) = &self.stationarity {
            let measured = (0..).map(|index| format!("constraint {index}"));
            let linear = (0..).map(|index| format!("linear constraint {index}"));
            let bounds = names().map(|name| format!("bound of {name}"));
            let multipliers = (measured.zip(&stationarity.multipliers))
                .chain(linear.zip(&stationarity.linear_multipliers))
                .chain(bounds.zip(&stationarity.bound_multipliers));
            let active = multipliers.filter(|(_, x)| x.abs() > 0.0);
            let active: Vec<_> =
                active.map(|(n, &x)| format!("{n}: {}", format_rounded(x))).collect();
            if !active.is_empty() {
                writeln!(out, "multipliers: {}", format_short_list(active.iter()))?;
            }
        }
        if let Some(covariance) = &self.covariance {
            writeln!(
                out,
                "standard errors (residual standard deviation {}, {} degrees of freedom{}):",
                format_rounded(covariance.residual_sd),
                covariance.degrees_of_freedom,
                if covariance.is_jacobian_estimated { ", estimated Jacobian" } else { "" }
            )?;
            let errors = names().zip(&covariance.standard_errors).filter(|(_, x)| !x.is_nan());
            for (name, &error) in errors {
                writeln!(out, "  {name} ± {}", format_rounded(error))?;
            }
        }
        Ok(())
    }
}
