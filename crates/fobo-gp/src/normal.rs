//! Tails of the normal distribution, in logarithms, where they would otherwise underflow.

use std::f64::consts::FRAC_1_SQRT_2;

const LOG_ROOT_TWO_PI: f64 = 0.918_938_533_204_672_8;
/// Below this, the asymptotic series are exact to rounding. Above it, the density is far from
/// underflow.
const FAR: f64 = -25.0;
/// Above this, the lower tail is lost in rounding.
const CERTAIN: f64 = 8.5;

fn log_density(z: f64) -> f64 {
    -0.5 * z * z - LOG_ROOT_TWO_PI
}

fn cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z * FRAC_1_SQRT_2)
}

/// For z far below 0: Φ(z)·|z|/φ(z), and (φ(z) + zΦ(z))·z²/φ(z).
fn series(z: f64) -> (f64, f64) {
    let nested = |first: u32| {
        (0..8).rev().fold(1.0, |rest, term| 1.0 - f64::from(first + 2 * term) * rest / (z * z))
    };
    (nested(1), nested(3))
}

/// log Φ(z), and its derivative.
pub fn log_cdf(z: f64) -> (f64, f64) {
    if z > FAR {
        let p = cdf(z);
        return (p.ln(), log_density(z).exp() / p);
    }
    let (tail, _) = series(z);
    (log_density(z) + (tail / -z).ln(), -z / tail)
}

/// log E[max(z − Z, 0)] for a standard normal Z, and its derivative (Ament et al., 2023).
pub fn log_improvement(z: f64) -> (f64, f64) {
    if z > CERTAIN {
        return (z.ln(), 1.0 / z);
    } else if z > FAR {
        let p = cdf(z);
        let improvement = log_density(z).exp() + z * p;
        return (improvement.ln(), p / improvement);
    }
    let (tail, improvement) = series(z);
    (log_density(z) + (improvement / (z * z)).ln(), -z * tail / improvement)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// z, then both logarithms with their derivatives, from mpmath at 60 digits.
    #[rustfmt::skip]
    #[allow(clippy::approx_constant)]
    const MPMATH: [[f64; 5]; 10] = [
        [8.0, 2.0794415416798357, 0.12499999999999992, -6.220960574271786e-16, 5.052271083536895e-15],
        [1.5, 0.4248145567622593, 0.6102064036707615, -0.06914345561223398, 0.13878975045885075],
        [0.0, -0.9189385332046728, 1.2533141373155003, -0.6931471805599453, 0.7978845608028654],
        [-1.0, -2.4851210257126413, 1.9042712333296918, -1.8410216450092636, 1.525135276160981],
        [-7.0, -29.368107183141277, 7.270315472389873, -27.384307498811076, 7.137545613226504],
        [-24.9, -317.35848574266737, 24.97993695947114, -314.14041276161316, 24.940032126647175],
        [-25.1, -322.37440987246407, 25.179305997377543, -319.1483874058886, 25.1397151533924],
        [-40.0, -808.29856835662, 40.04990665764852, -804.6084420137538, 40.02496884720726],
        [-1000.0, -500014.73445209116, 1000.001999994, -500007.82669481216, 1000.000999998],
        [-100000000.0, -5000000000000038.0, 100000000.00000001, -5000000000000019.0, 100000000.00000001],
    ];

    #[test]
    fn both_agree_with_mpmath() {
        for [z, expected @ ..] in MPMATH {
            let ((a, b), (c, d)) = (log_improvement(z), log_cdf(z));
            for (actual, expected) in [a, b, c, d].into_iter().zip(expected) {
                assert!(
                    (actual - expected).abs() <= 1e-10 * expected.abs() + 1e-15,
                    "{z}: {actual}"
                );
            }
        }
    }
}
