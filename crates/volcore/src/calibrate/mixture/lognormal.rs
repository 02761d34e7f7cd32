//! Black's time value from a table of the normal tail. A market's fit takes ten million of them, at a fifth
//! of the cost of `black::time_value`, and needs nothing beyond nine deviations.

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
    }
}
