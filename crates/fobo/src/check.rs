//! Compares an objective's derivatives with finite differences.

use std::fmt;

use crate::error::{Error, Result, require};
use crate::outcome::{Measure, Outcome};
use crate::space::{Axis, Params};

/// Steps in the unit cube, tried in turn until the derivatives agree. The first suits f64, the
/// long ones suit f32 and printed values, and the last suits a box far wider than its features.
const STEP_SIZES: [f64; 4] = [1e-5, 1e-3, 1e-2, 1e-8];
/// Derivatives agree if they differ by this fraction of the larger one,
const RELATIVE_TOLERANCE: f64 = 1e-2;
/// or if across the whole box they differ by this fraction of the largest finite difference.
const NEGLIGIBLE_FRACTION: f64 = 1e-6;

/// One derivative that the objective returned, beside its finite difference.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Comparison {
    /// What was differentiated: `objective`, `objective 1` or `constraint 0`.
    pub quantity: String,
    /// The parameter, or `None` for the slope along the direction.
    pub param: Option<String>,
    /// What the objective returned.
    pub derivative: f64,
    /// The finite difference that came closest to it.
    pub estimate: f64,
    /// Whether they match to about one percent.
    pub agrees: bool,
}

/// What [`check_gradient`] found. It prints as a sentence that names the disagreements.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct GradientCheck {
    /// One for each derivative that was returned.
    pub comparisons: Vec<Comparison>,
}

impl GradientCheck {
    /// Whether every derivative agrees with its finite difference.
    pub fn passed(&self) -> bool {
        self.comparisons.iter().all(|comparison| comparison.agrees)
    }
}

impl fmt::Display for GradientCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.passed() {
            return f.write_str("every derivative agrees with finite differences");
        }
        f.write_str("these derivatives disagree with finite differences:")?;
        for Comparison { quantity, param, derivative, estimate, agrees } in &self.comparisons {
            if !agrees {
                let along = param.as_deref().unwrap_or("the direction");
                write!(
                    f,
                    "\n  {quantity} along {along}: returned {derivative:e}, measured {estimate:e}"
                )?;
            }
        }
        Ok(())
    }
}

/// Compares every derivative that `evaluate` returns at `point` with finite differences.
///
/// That takes two more evaluations for each continuous parameter, and up to eight where they
/// disagree. All are within the bounds, but may be a small step outside a known constraint. A slope
/// is checked along [`Outcome::direction`]. [`Space::sample`](crate::Space::sample) gives a point
/// that is unlikely to hide a fault by symmetry.
pub fn check_gradient<E: From<Error>>(
    point: &Params,
    mut evaluate: impl FnMut(&Params) -> std::result::Result<Outcome, E>,
) -> std::result::Result<GradientCheck, E> {
    let base = normalize_base(point, evaluate(point)?)?;
    let mut compared = Vec::new();
    for line in collect_derivatives(point, &base) {
        let mut closest = vec![f64::NAN; line.returned.len()];
        for step in STEP_SIZES {
            let Some([near, far]) = line.build_stencil(point, step) else { continue };
            let values = [evaluate(&near.1)?, evaluate(&far.1)?];
            let probes = base.measures().zip(values[0].measures()).zip(values[1].measures());
            for ((best, returned), ((at, a), b)) in
                closest.iter_mut().zip(&line.returned).zip(probes)
            {
                let estimate = estimate_derivative(at.value, (near.0, a.value), (far.0, b.value));
                if best.is_nan() || (estimate - returned).abs() < (*best - returned).abs() {
                    *best = estimate;
                }
            }
            if line.returned.iter().zip(&closest).all(|(&t, &e)| t.is_nan() || is_close(t, e, 0.0))
            {
                break;
            }
        }
        compared.push((line, closest));
    }
    Ok(build_report(&base, &compared)?)
}

fn normalize_base(point: &Params, outcome: Outcome) -> Result<Outcome> {
    match outcome.failure() {
        Some(reason) => Err(Error::Invalid(format!("cannot check at {point:?}: {reason}"))),
        None => outcome.normalize(point.space(), None),
    }
}

/// A direction at the point, with the derivatives that the objective returned along it.
struct Derivative {
    param: Option<String>,
    /// Its direction in the user's units.
    direction: Vec<f64>,
    /// The multiple of the direction that spans the unit cube.
    span: f64,
    /// One for each measure, NaN where unknown.
    returned: Vec<f64>,
}

fn collect_derivatives(point: &Params, base: &Outcome) -> Vec<Derivative> {
    let space = point.space();
    let jacobian = space.jacobian(point);
    let returned = |pick: &dyn Fn(&Measure) -> Option<f64>| {
        base.measures().map(|measure| pick(measure).unwrap_or(f64::NAN)).collect()
    };
    let axes = (0..space.dim()).filter(|&i| space.axes()[i] == Axis::Continuous);
    let partials = axes.map(|axis| Derivative {
        param: Some(space.params()[axis].name.clone()),
        direction: (0..space.dim()).map(|i| f64::from(i == axis)).collect(),
        span: jacobian[axis],
        returned: returned(&|measure| Some(measure.gradient.as_ref()?[axis])),
    });
    let slope = base.direction.iter().map(|direction| {
        let unit = direction.iter().zip(&jacobian).map(|(v, scale)| v / scale);
        let span = 1.0 / unit.filter(|v| !v.is_nan()).fold(0.0, f64::hypot);
        Derivative {
            param: None,
            direction: direction.clone(),
            span,
            returned: returned(&|m| m.slope),
        }
    });
    let is_known =
        |line: &Derivative| line.span.is_finite() && line.returned.iter().any(|t| !t.is_nan());
    partials.chain(slope).filter(is_known).collect()
}

impl Derivative {
    /// Two points with their offsets: one on each side, or both on the side that is in bounds.
    fn build_stencil(&self, point: &Params, step: f64) -> Option<[(f64, Params); 2]> {
        let at = |steps: f64| {
            let offset = steps * step * self.span;
            let moved = point.iter().zip(&self.direction).map(|(x, v)| x + offset * v);
            Some((offset, point.space().point(&moved.collect::<Vec<_>>()).ok()?))
        };
        let pairs = [(1.0, -1.0), (1.0, 2.0), (-1.0, -2.0)];
        pairs.into_iter().find_map(|(near, far)| Some([at(near)?, at(far)?]))
    }
}

/// The slope at 0 of the parabola through three points.
fn estimate_derivative(at_zero: f64, (a, at_a): (f64, f64), (b, at_b): (f64, f64)) -> f64 {
    ((at_a - at_zero) / a * b - (at_b - at_zero) / b * a) / (b - a)
}

fn is_close(returned: f64, estimate: f64, negligible: f64) -> bool {
    let allowed = RELATIVE_TOLERANCE * returned.abs().max(estimate.abs()) + negligible;
    estimate.is_finite() && (returned - estimate).abs() <= allowed
}

fn build_report(base: &Outcome, compared: &[(Derivative, Vec<f64>)]) -> Result<GradientCheck> {
    require!(
        !compared.is_empty(),
        "the objective returned no derivative: no gradient and no directional derivative"
    );
    let mut comparisons = Vec::new();
    for index in 0..base.measures().count() {
        let quantity = match index.checked_sub(base.objectives.len()) {
            Some(constraint) => format!("constraint {constraint}"),
            None if base.objectives.len() == 1 => "objective".into(),
            None => format!("objective {index}"),
        };
        let changes = compared.iter().map(|(line, closest)| (closest[index] * line.span).abs());
        let largest = changes.filter(|change| change.is_finite()).fold(0.0, f64::max);
        for (line, closest) in compared.iter().filter(|(line, _)| !line.returned[index].is_nan()) {
            let (returned, estimate) = (line.returned[index], closest[index]);
            let agrees = is_close(returned, estimate, NEGLIGIBLE_FRACTION * largest / line.span);
            let (quantity, param) = (quantity.clone(), line.param.clone());
            comparisons.push(Comparison {
                quantity,
                param,
                derivative: returned,
                estimate,
                agrees,
            });
        }
    }
    Ok(GradientCheck { comparisons })
}
