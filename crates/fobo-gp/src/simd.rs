//! Loops that the compiler vectorizes for the processor found at run time.
//!
//! Everything called inside [`vectorized!`] must be inlined, or it is built for the baseline.

const LANES: usize = 8;

/// Runs the block with the widest instructions that the processor has.
macro_rules! vectorized {
    ($body:expr) => {
        $crate::simd::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorized;

/// The bound makes the closure a plain `FnOnce`. Any other kind is called through a shim, which the
/// compiler may decline to inline.
pub fn dispatch<T>(body: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(body)
}

/// Σ term(aᵢ, bᵢ), in lanes, since the compiler may not reorder a sum by itself.
#[inline(always)]
pub fn sum_over(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    let mut rest = 0.0;
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        rest += term(a, b);
    }
    lanes.iter().sum::<f64>() + rest
}

/// The inner product.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    sum_over(a, b, |a, b| a * b)
}

/// y += factor · x.
#[inline(always)]
pub fn axpy(y: &mut [f64], factor: f64, x: &[f64]) {
    for (y, x) in y.iter_mut().zip(x) {
        *y += factor * x;
    }
}

/// eˣ for x ≤ 0, without a branch or a call.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    // Adding this rounds to an integer, which is left in the low bits.
    const SHIFT: f64 = 1.5 * (1u64 << 52) as f64;
    const LN2: (f64, f64) = (6.931_471_803_691_238e-1, 1.908_214_929_270_587_7e-10);
    // The floor keeps products of correlations clear of the subnormals, which are slow.
    let x = x.max(-200.0);
    let shifted = x * std::f64::consts::LOG2_E + SHIFT;
    let exponent = shifted - SHIFT;
    let rest = x - exponent * LN2.0 - exponent * LN2.1;
    // Taylor's series to the 13th order, written out because a loop here is not vectorized.
    let three = |r: f64, n: f64, tail: f64| {
        1.0 + r * (1.0 / n) * (1.0 + r * (1.0 / (n + 1.0)) * (1.0 + r * (1.0 / (n + 2.0)) * tail))
    };
    let series = three(
        rest,
        1.0,
        three(rest, 4.0, three(rest, 7.0, three(rest, 10.0, 1.0 + rest * (1.0 / 13.0)))),
    );
    series * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_agrees_with_the_standard_library() {
        for x in (0..20_000).map(|i| -0.00997 * f64::from(i)) {
            assert!((super::exp(x) / x.exp() - 1.0).abs() < 1e-15, "{x}");
        }
    }
}
