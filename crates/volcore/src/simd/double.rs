//! Elementary functions on `f64` vectors, each within about 1e-14 of the truth.

use fearless_simd::prelude::*;
use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

/// A polynomial with an even number of terms, the constant first. Its even and odd halves run side by side.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: S::f64s, terms: [f64; N]) -> S::f64s {
    let square = x * x;
    let (mut even, mut odd) = (S::f64s::splat(x.token(), terms[N - 2]), S::f64s::splat(x.token(), terms[N - 1]));
    for half in (0..N / 2 - 1).rev() {
        even = even.mul_add(square, terms[2 * half]);
        odd = odd.mul_add(square, terms[2 * half + 1]);
    }
    odd.mul_add(x, even)
}

/// `e^x`, with `x` held between -700 and 700.
#[inline(always)]
pub fn exp<S: Simd>(x: S::f64s) -> S::f64s {
    // Adding 1.5 * 2^52 rounds to an integer and leaves it, with the exponent bias, in the low bits.
    const SHIFTER: f64 = 6_755_399_441_055_744.0 + 1023.0;
    const INVERSE_FACTORIALS: [f64; 12] = {
        let (mut terms, mut power) = ([1.0; 12], 1);
        while power < 12 {
            terms[power] = terms[power - 1] / power as f64;
            power += 1;
        }
        terms
    };
    let x = x.max(-700.0).min(700.0);
    let shifted = x.mul_add(LOG2_E, SHIFTER);
    let rest = (shifted - SHIFTER).mul_add(-LN_2, x);
    S::f64s::from_bits(shifted.to_bits() << 52) * polynomial::<S, 12>(rest, INVERSE_FACTORIALS)
}

/// The natural logarithm of a positive, normal number.
#[inline(always)]
pub fn ln<S: Simd>(x: S::f64s) -> S::f64s {
    const TWO_TO_52: f64 = 4_503_599_627_370_496.0;
    const INVERSE_ODDS: [f64; 10] =
        [1.0, 1. / 3., 1. / 5., 1. / 7., 1. / 9., 1. / 11., 1. / 13., 1. / 15., 1. / 17., 1. / 19.];
    // The exponent is rounded to the nearest, so that the mantissa lies within a factor of √2 of one.
    let biased = (x * SQRT_2).to_bits() >> 52;
    let power = S::f64s::from_bits(biased << 52);
    let exponent = S::f64s::from_bits(biased | TWO_TO_52.to_bits()) - (TWO_TO_52 + 1023.0);
    let ratio = (x - power) / (x + power);
    exponent.mul_add(LN_2, ratio * 2.0 * polynomial::<S, 10>(ratio * ratio, INVERSE_ODDS))
}

/// Mills's ratio for `z >= 0`: the normal distribution's tail beyond `z`, over its density there.
#[inline(always)]
pub fn mills_ratio<S: Simd>(z: S::f64s) -> S::f64s {
    /// A Chebyshev fit of the ratio times `z + 5`, in powers of `(z - 5) / (z + 5)`.
    #[rustfmt::skip]
    const TERMS: [f64; 22] = [
        1.9280810471531589, -1.667866595188976, 1.2415470615740427, -0.7859110755459252, 0.4136447157243709,
        -0.17325473409844055, 0.05212550255087138, -0.007503282717102445, -0.0019999631338820734,
        0.0013658586223141498, -0.00014882744358685288, -0.00012473391013059123, 4.179769474855519e-05,
        9.971005369923063e-06, -6.912256974991199e-06, -8.304338632151774e-07, 1.0523940435293384e-06,
        9.082357740875427e-08, -1.4341453022593675e-07, -1.3294367254901161e-08, 1.24464912008734e-08,
        1.4487979175619832e-09,
    ];
    let inverse = S::f64s::splat(z.token(), 1.0) / (z + 5.0);
    inverse * polynomial::<S, 22>((z - 5.0) * inverse, TERMS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use fearless_simd::dispatch;

    fn check<S: Simd>(simd: S) {
        for step in -30_000..=30_000 {
            let x = f64::from(step) / 500.0;
            assert!((exp::<S>(S::f64s::splat(simd, x))[0] / x.exp() - 1.0).abs() < 3e-14, "exp at {x}");
            assert!((ln::<S>(S::f64s::splat(simd, x.exp()))[0] - x).abs() < 3e-14, "ln at {x}");
        }
    }

    #[test]
    fn functions_agree_with_the_standard_library() {
        for (_, level) in crate::simd::levels() {
            dispatch!(level, simd => check(simd));
        }
    }
}
