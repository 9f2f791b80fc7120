//! Integer arithmetic for linear constraints on grids.

/// The relative error within which a float counts as a fraction.
const TOLERANCE: f64 = 1e-13;
/// The largest common denominator that is searched for.
const MAX_DENOMINATOR: f64 = 1e9;

/// The greatest common divisor g ≥ 0 of `a` and `b`, and an x with a·x ≡ g (mod b).
pub fn compute_extended_gcd(a: i128, b: i128) -> (i128, i128) {
    let (mut previous, mut current) = ((a, 1), (b, 0));
    while current.0 != 0 {
        let quotient = previous.0 / current.0;
        let next = (previous.0 - quotient * current.0, previous.1 - quotient * current.1);
        (previous, current) = (current, next);
    }
    (previous.0.abs(), previous.1 * previous.0.signum())
}

/// The largest number of which each of these positive values is an integer multiple.
pub fn find_common_divisor(mut values: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    let smallest = values.clone().reduce(f64::min)?;
    let denominator = values.try_fold(1.0, |denominator: f64, value| {
        let common = denominator * find_denominator(value / smallest * denominator)?;
        (common <= MAX_DENOMINATOR).then_some(common)
    })?;
    Some(smallest / denominator)
}

/// The denominator of the first convergent of the continued fraction of `x` that matches `x`.
fn find_denominator(x: f64) -> Option<f64> {
    let (mut previous, mut denominator, mut remainder) = (0.0, 1.0, x);
    while denominator <= MAX_DENOMINATOR {
        let numerator = x * denominator;
        if (numerator - numerator.round()).abs() <= TOLERANCE * numerator {
            return Some(denominator);
        }
        remainder = remainder.fract().recip();
        (previous, denominator) = (denominator, remainder.floor() * denominator + previous);
    }
    None
}
