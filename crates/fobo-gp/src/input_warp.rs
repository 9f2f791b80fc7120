//! A smooth, increasing map of an input from [0, 1] to itself, for functions that change faster at
//! one end of an axis (Snoek, Swersky, Zemel and Adams, 2014).
//!
//! A skew a maps x to log(1 + (eᵃ − 1)x)/a, which is eᵃ times as steep at 0 as at 1: the log scale
//! of a parameter whose bounds have that ratio. Past the ends, the map goes straight on.

/// Below this skew the formulas cancel, and their first-order terms are used.
const SERIES_THRESHOLD: f64 = 1e-6;

/// The position of `x`, and the map's slope there.
#[inline(always)]
pub fn warp_input(x: f64, skew: f64) -> (f64, f64) {
    let (u, rise) = (x.clamp(0.0, 1.0), skew.exp_m1());
    let (position, slope) = if skew.abs() < SERIES_THRESHOLD {
        (u + 0.5 * skew * u * (1.0 - u), 1.0 + skew * (0.5 - u))
    } else {
        ((rise * u).ln_1p() / skew, rise / (skew * (1.0 + rise * u)))
    };
    (position + slope * (x - u), slope)
}

/// The derivatives of [`warp_input`] with respect to the skew.
pub fn differentiate_input_warp(x: f64, skew: f64) -> (f64, f64) {
    let (u, rise) = (x.clamp(0.0, 1.0), skew.exp_m1());
    let (by_position, by_slope) = if skew.abs() < SERIES_THRESHOLD {
        (0.5 * u * (1.0 - u), 0.5 - u)
    } else {
        let ((position, slope), pull) = (warp_input(u, skew), (1.0 + rise) / (1.0 + rise * u));
        ((pull * u - position) / skew, slope * (pull / rise - 1.0 / skew))
    };
    (by_position + by_slope * (x - u), by_slope)
}
