//! Stationary kernels, as functions φ of s = r²/2, where r is the distance in lengthscales.

use serde::{Deserialize, Serialize};

use crate::simd::exp;

/// How the correlation of two values falls with their distance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kernel {
    /// Matérn 5/2, for functions that are twice differentiable.
    Matern,
    /// For very smooth functions.
    SquaredExponential,
    /// A mixture of squared exponentials, for smooth functions with detail at several scales.
    RationalQuadratic,
}

impl Kernel {
    /// Replaces each s in `phi[0]` by φ(s), and fills the other three with φ′, φ″ and φ‴.
    #[inline(always)]
    pub(crate) fn evaluate(self, phi: &mut [Vec<f64>; 4]) {
        match self {
            Kernel::Matern => fill(phi, matern),
            Kernel::SquaredExponential => fill(phi, squared_exponential),
            Kernel::RationalQuadratic => fill(phi, rational_quadratic),
        }
    }

    /// Replaces each of `out` by `combine` of φ and its derivatives at `s`, and of itself. The compiler
    /// drops those that `combine` ignores.
    #[inline(always)]
    pub(crate) fn update(self, s: &[f64], out: &mut [f64], combine: impl Fn([f64; 4], f64) -> f64) {
        let pairs = s.iter().zip(out);
        match self {
            Kernel::Matern => {
                for (&s, out) in pairs {
                    *out = combine(matern(s), *out);
                }
            }
            Kernel::SquaredExponential => {
                for (&s, out) in pairs {
                    *out = combine(squared_exponential(s), *out);
                }
            }
            Kernel::RationalQuadratic => {
                for (&s, out) in pairs {
                    *out = combine(rational_quadratic(s), *out);
                }
            }
        }
    }
}

#[inline(always)]
fn fill([a, b, c, d]: &mut [Vec<f64>; 4], profile: impl Fn(f64) -> [f64; 4]) {
    for (((a, b), c), d) in a.iter_mut().zip(b).zip(c).zip(d) {
        [*a, *b, *c, *d] = profile(*a);
    }
}

#[inline(always)]
fn matern(s: f64) -> [f64; 4] {
    let t = (10.0 * s).sqrt();
    let e = exp(-t) * (1.0 / 3.0);
    // φ‴ has a pole at 0, where everything that it multiplies vanishes faster.
    [(3.0 + t * (3.0 + t)) * e, -5.0 * (1.0 + t) * e, 25.0 * e, -125.0 * e / t.max(1e-12)]
}

#[inline(always)]
fn squared_exponential(s: f64) -> [f64; 4] {
    let e = exp(-s);
    [e, -e, e, -e]
}

/// (1 + s/α)^-α with α = 2, which needs no logarithm.
#[inline(always)]
fn rational_quadratic(s: f64) -> [f64; 4] {
    let q = 1.0 / (1.0 + 0.5 * s);
    let q3 = q * q * q;
    [q * q, -q3, 1.5 * q3 * q, -3.0 * q3 * q * q]
}
