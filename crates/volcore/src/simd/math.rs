//! Elementary functions on `f32` vectors. The coefficients are minimax fits in relative error.

use super::{Floats, x86};
use fearless_simd::prelude::*;

/// Horner's rule, with the constant term first.
#[inline(always)]
fn polynomial<S: Simd, V: Floats<S>, const N: usize>(x: V, terms: [f32; N]) -> V {
    let mut sum = V::splat(x.token(), terms[N - 1]);
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(x, terms[index]);
    }
    sum
}

/// Holds `x` between `-limit` and `limit`.
#[inline(always)]
pub fn within<S: Simd>(x: S::f32s, limit: f32) -> S::f32s {
    x.max(-limit).min(limit)
}

/// Within 1e-6 of tanh everywhere.
#[inline(always)]
pub fn tanh<S: Simd>(x: S::f32s) -> S::f32s {
    #[rustfmt::skip]
    const AT_QUARTERS: [f32; 32] = [
        0.0, 0.244_918_66, 0.462_117_17, 0.635_148_94, 0.761_594_2, 0.848_283_65, 0.905_148_27, 0.941_375_55,
        0.964_027_6, 0.978_026_1, 0.986_614_3, 0.991_859_73, 0.995_054_8, 0.996_997_65, 0.998_177_9, 0.998_894_45,
        0.999_329_3, 0.999_593_14, 0.999_753_24, 0.999_850_33, 0.999_909_2, 0.999_944_9, 0.999_966_6, 0.999_979_73,
        0.999_987_7, 0.999_992_55, 0.999_995_47, 0.999_997_26, 0.999_998_33, 0.999_999, 0.999_999_4, 0.999_999_64,
    ];
    if let Some((known, rest)) = x86::nearest_quarter::<S>(x, &AT_QUARTERS) {
        // The addition theorem needs half the multiplications, which are what a network runs short of.
        let rest_over_its_tanh = polynomial(rest * rest, [1.000_000_7, 0.332_986_62]);
        return (known.mul_add(rest_over_its_tanh, rest) / known.mul_add(rest, rest_over_its_tanh)).copysign(x);
    }
    let x = within::<S>(x, 7.5);
    let square = x * x;
    let above = polynomial(square, [0.999_999_94, 0.129_688_58, 2.997_910_1e-3, 1.194_987_5e-5]);
    let below = polynomial(square, [1.0, 0.463_021_22, 2.400_597_7e-2, 2.453_766e-4, 2.629_358_3e-7]);
    x * above / below
}

/// Within 1.1e-3 of tanh, which is half of what rounding to bfloat16 may add: a straight line about each eighth.
#[inline(always)]
pub fn rough_tanh<S: Simd>(x: S::f32s) -> S::f32s {
    /// The slopes of the chords, and the intercepts that leave each line no error on average, by Simpson's rule.
    const LINES: [[f32; 32]; 2] = {
        const fn a_sixteenth_on(tanh: f64) -> f64 {
            const STEP: f64 = 0.062_418_746_747_512_514;
            (tanh + STEP) / (1.0 + tanh * STEP)
        }
        let (mut lines, mut eighth, mut left) = ([[0.0; _]; _], 0, -a_sixteenth_on(0.0));
        while eighth < 32 {
            let middle = a_sixteenth_on(left);
            let right = a_sixteenth_on(middle);
            lines[0][eighth] = (8.0 * (right - left)) as f32;
            lines[1][eighth] = ((left + 4.0 * middle + right) / 6.0 - eighth as f64 * (right - left)) as f32;
            (eighth, left) = (eighth + 1, right);
        }
        lines
    };
    match x86::line_by_eighths::<S>(x, &LINES) {
        Some(size) => size.copysign(x),
        None => tanh::<S>(x),
    }
}

/// Splits `e^x` as `power * (1 + rest)`, where `power` is a power of two.
#[inline(always)]
fn split_exp<S: Simd, V: Floats<S>>(x: V) -> (V, V) {
    // Adding 1.5 * 2^23 rounds to an integer and leaves it, with the exponent bias, in the low bits.
    const SHIFTER: f32 = 12_582_912.0 + 127.0;
    // The floor keeps products of results away from subnormal numbers, which are slow.
    let twos = (x * std::f32::consts::LOG2_E).max(-50.0).min(126.0);
    let shifted = twos + SHIFTER;
    let fraction = twos - (shifted - SHIFTER);
    let terms = [std::f32::consts::LN_2, 0.240_226_49, 5.550_357_3e-2, 9.618_238e-3, 1.339_073_2e-3, 1.540_349_9e-4];
    (V::from_bits(shifted.to_bits() << 23), fraction * polynomial(fraction, terms))
}

/// `e^x`, held between 2^-50 and 2^126.
#[inline(always)]
pub fn exp<S: Simd, V: Floats<S>>(x: V) -> V {
    let (power, rest) = split_exp(x);
    power.mul_add(rest, power)
}

/// `e^x - 1`, accurate near zero.
#[inline(always)]
pub fn exp_m1<S: Simd>(x: S::f32s) -> S::f32s {
    let (power, rest) = split_exp(x);
    power.mul_add(rest, power - 1.0)
}

/// The natural logarithm, with `x` held above the smallest normal number.
#[inline(always)]
pub fn ln<S: Simd>(x: S::f32s) -> S::f32s {
    const TWO_TO_23: f32 = 8_388_608.0;
    let x = x.max(f32::MIN_POSITIVE);
    // The exponent is rounded to the nearest, so that the mantissa lies within a factor of √2 of one.
    let biased = (x * std::f32::consts::SQRT_2).to_bits() >> 23;
    let power = S::f32s::from_bits(biased << 23);
    let exponent = S::f32s::from_bits(biased | TWO_TO_23.to_bits()) - (TWO_TO_23 + 127.0);
    let ratio = (x - power) / (x + power);
    let series = polynomial(ratio * ratio, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
    exponent.mul_add(std::f32::consts::LN_2, ratio * series)
}

/// `ln(1 + e^x)`, in the form that cannot overflow.
#[inline(always)]
pub fn softplus<S: Simd>(x: S::f32s) -> S::f32s {
    const LN_1P_OVER_X: [f32; 9] = [
        0.999_999_94,
        -0.499_994_93,
        0.333_190_98,
        -0.248_429_85,
        0.191_060_14,
        -0.136_632_58,
        7.822_604_5e-2,
        -2.950_527_9e-2,
        5.232_701e-3,
    ];
    let small = exp(-x.abs());
    small.mul_add(polynomial(small, LN_1P_OVER_X), x.max(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use fearless_simd::dispatch;

    fn check<S: Simd>(simd: S) {
        for step in -30_000..=30_000 {
            let x = step as f32 / 1000.0;
            let (vector, wide) = (S::f32s::splat(simd, x), f64::from(x));
            let near = |got: S::f32s, want: f64, within: f64| {
                assert!((f64::from(got[0]) - want).abs() <= within * want.abs(), "at {x}: {} for {want}", got[0]);
            };
            near(tanh::<S>(vector), wide.tanh(), 1e-6);
            near(rough_tanh::<S>(vector), wide.tanh(), 5e-3);
            assert!((f64::from(rough_tanh::<S>(vector)[0]) - wide.tanh()).abs() < 1.1e-3, "at {x}");
            near(exp(vector), wide.exp(), 3e-6);
            near(ln::<S>(S::f32s::splat(simd, x.exp())), f64::from(x.exp()).ln(), 3e-7);
            near(exp_m1::<S>(vector), wide.exp_m1(), 3e-6);
            near(softplus::<S>(vector), wide.exp().ln_1p(), 3e-6);
        }
    }

    #[test]
    fn functions_agree_with_the_standard_library() {
        for (_, level) in crate::simd::levels() {
            dispatch!(level, simd => check(simd));
        }
    }
}
