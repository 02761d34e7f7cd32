//! Black's time value, of which a market's fit takes ten million: several at one strike in vector lanes, or one from a
//! table of the normal tail. That costs a fifth of `black::time_value`, and needs nothing beyond nine deviations.

use crate::pricing::smile;
use crate::simd::Level;
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use implied_vol::{DefaultSpecialFn, SpecialFn};
use std::sync::LazyLock;

/// The deviations beyond which the tail counts as zero.
const REACH: f64 = 9.0;
const STEPS: f64 = 32.0;
const ROWS: usize = (REACH * STEPS) as usize;

/// The tail's Taylor series about the middle of each step, in units of a step. The last row is zero.
static SERIES: LazyLock<[[f64; 8]; ROWS + 1]> = LazyLock::new(|| {
    let mut table = [[0.0; 8]; ROWS + 1];
    for (index, series) in table[..ROWS].iter_mut().enumerate() {
        let z = (index as f64 + 0.5) / STEPS;
        series[0] = DefaultSpecialFn::norm_cdf(-z);
        // The derivatives are the density times Hermite's polynomials.
        let (mut factor, mut hermite) = ((-0.5 * z * z).exp() / std::f64::consts::TAU.sqrt(), (0.0, 1.0));
        for order in 1..8 {
            factor /= -STEPS * order as f64;
            series[order] = factor * hermite.1;
            hermite = (hermite.1, z * hermite.1 - (order - 1) as f64 * hermite.0);
        }
    }
    table
});

/// A lognormal's deviation, ready for many prices.
#[derive(Clone, Copy)]
pub(super) struct Lognormal {
    table: &'static [[f64; 8]; ROWS + 1],
    half: f64,
    reciprocal: f64,
}

impl Lognormal {
    pub fn new(deviation: f64) -> Self {
        Self { table: &SERIES, half: 0.5 * deviation, reciprocal: 1.0 / deviation }
    }

    /// The price of the option that is out of the money, where `distance` is the logarithm of `strike / mean`.
    #[inline]
    pub fn time_value(&self, mean: f64, strike: f64, distance: f64) -> f64 {
        let z = distance.abs() * self.reciprocal;
        let (low, high) = if mean < strike { (mean, strike) } else { (strike, mean) };
        let near = self.tail((z - self.half).abs());
        low * (if z < self.half { 1.0 - near } else { near }) - high * self.tail(z + self.half)
    }

    #[inline]
    fn tail(&self, z: f64) -> f64 {
        let position = z.min(REACH) * STEPS;
        let row = position as u32;
        let (c, t) = (&self.table[(row as usize).min(ROWS)], position - f64::from(row) - 0.5);
        let square = t * t;
        let low = c[0] + c[1] * t + (c[2] + c[3] * t) * square;
        let high = c[4] + c[5] * t + (c[6] + c[7] * t) * square;
        low + high * (square * square)
    }
}

/// The lognormals that are priced at once, which fill whole vectors of any width.
pub(super) const LANES: usize = 8;
pub(super) type Lanes = [f64; LANES];

/// The `time_value` of several lognormals at one strike, and its slope in the deviation.
#[inline]
pub(super) fn time_values(
    means: &Lanes,
    strike: f64,
    distances: &Lanes,
    deviations: &Lanes,
    level: Level,
) -> [Lanes; 2] {
    dispatch!(level, simd => in_lanes(simd, means, strike, distances, deviations))
}

#[simd]
fn in_lanes<S: Simd>(simd: S, means: &Lanes, strike: f64, distances: &Lanes, deviations: &Lanes) -> [Lanes; 2] {
    let (mut values, mut slopes) = ([0.0; LANES], [0.0; LANES]);
    for vector in 0..LANES / S::f64s::LEN {
        let lanes = vector * S::f64s::LEN..(vector + 1) * S::f64s::LEN;
        let mean = S::f64s::from_slice(simd, &means[lanes.clone()]);
        let distance = S::f64s::from_slice(simd, &distances[lanes.clone()]).abs();
        let (deviation, unit) = (S::f64s::from_slice(simd, &deviations[lanes.clone()]), (mean * strike).sqrt());
        let [value, slope, _] = smile::time_value::<S>(distance, mean.min(strike) / unit, deviation);
        (value * unit).store_slice(&mut values[lanes.clone()]);
        (slope * unit).store_slice(&mut slopes[lanes]);
    }
    [values, slopes]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pricing::black;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn the_table_agrees_with_black(z in -6.5..6.5_f64, power in -4.0..0.5_f64) {
            let deviation = 10f64.powf(power);
            let k = z * deviation;
            let (found, exact) = (Lognormal::new(deviation).time_value(1.0, k.exp(), k), black::time_value(k, deviation));
            prop_assert!((found - exact).abs() < 1e-14 && (found / exact - 1.0).abs() < 1e-7);
        }

        #[test]
        fn the_lanes_agree_with_black(z in -6.5..6.5_f64, power in -4.0..0.5_f64, mean in 0.1..10.0_f64) {
            let deviations: Lanes = std::array::from_fn(|lane| (1.0 + 0.1 * lane as f64) * 10f64.powf(power));
            let k = z * deviations[0];
            for (_, level) in crate::simd::levels() {
                let [values, slopes] = time_values(&[mean; LANES], mean * k.exp(), &[k; LANES], &deviations, level);
                for (lane, deviation) in deviations.into_iter().enumerate() {
                    prop_assert!((values[lane] / (mean * black::time_value(k, deviation)) - 1.0).abs() < 1e-7);
                    prop_assert!((slopes[lane] / (mean * black::time_value_slope(k, deviation)) - 1.0).abs() < 1e-11);
                }
            }
        }
    }
}
