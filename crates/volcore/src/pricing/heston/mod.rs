//! Heston prices and their gradients, for all the strikes of an expiry at once.
//!
//! This is Lewis's integral (2000) with Black's price as a control variate, which removes its pole
//! (Andersen and Piterbarg, 2010). Gauss-Legendre panels go on until the integrand is spent, so the
//! range follows the expiry, and each value of the characteristic function serves every strike.

mod characteristic;
mod wings;

use super::black;
use crate::simd::Level;
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use num_complex::Complex64;

/// The positive half of the 16-point Gauss-Legendre rule: nodes and weights.
const RULE: [(f64, f64); 8] = [
    (0.095_012_509_837_637_44, 0.189_450_610_455_068_64),
    (0.281_603_550_779_258_9, 0.182_603_415_044_923_64),
    (0.458_016_777_657_227_37, 0.169_156_519_395_002_65),
    (0.617_876_244_402_643_8, 0.149_595_988_816_576_7),
    (0.755_404_408_355_003, 0.124_628_971_255_534_07),
    (0.865_631_202_387_831_8, 0.095_158_511_682_492_6),
    (0.944_575_023_073_232_6, 0.062_253_523_938_647_456),
    (0.989_400_934_991_649_9, 0.027_152_459_411_754_176),
];
/// The radians of oscillation that one panel integrates to about twelve digits.
const PANEL_PHASE: f64 = 18.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heston {
    pub v0: f64,
    pub kappa: f64,
    pub theta: f64,
    pub sigma: f64,
    pub rho: f64,
}

/// How far to integrate.
#[derive(Clone, Copy)]
pub struct Effort {
    /// As a fraction of the forward.
    pub tolerance: f64,
    pub most_panels: usize,
    pub level: Level,
}

impl Effort {
    pub fn for_pricing(level: Level) -> Self {
        Self { tolerance: 1e-14, most_panels: 20_000, level }
    }

    /// The least time value that is resolved at `k`.
    fn floor(self, k: f64) -> f64 {
        100.0 * self.tolerance * (0.5 * k).exp()
    }

    /// The deviation of a time value, or of the floor if that is more.
    fn deviation(self, k: f64, time_value: f64) -> f64 {
        black::deviation(k, time_value.max(self.floor(k))).unwrap_or(f64::NAN)
    }
}

struct Panel {
    /// Whether it is twice as wide as the one before.
    doubled: bool,
    /// The weighted integrands at each pair of nodes: the price's, and then its derivatives'. The
    /// nodes' sum and difference are kept, as the two share one angle about the panel's centre.
    terms: [[[Complex64; 2]; 6]; RULE.len()],
}

impl Heston {
    pub fn from_array([v0, kappa, theta, sigma, rho]: [f64; 5]) -> Self {
        Self { v0, kappa, theta, sigma, rho }
    }

    /// The expected total variance.
    fn variance(&self, tau: f64) -> f64 {
        self.theta * tau - (self.v0 - self.theta) * (-self.kappa * tau).exp_m1() / self.kappa
    }

    /// For each `k = ln(strike / forward)`: the time value, as a fraction of the forward, and then its gradient.
    pub fn time_values(&self, tau: f64, ks: &[f64], effort: Effort) -> Vec<[f64; 6]> {
        let variance = self.variance(tau);
        let farthest = ks.iter().fold(0.0, |farthest, k| k.abs().max(farthest));
        let (first_width, panels) = self.panels(tau, variance, farthest, effort);
        let mut sums = dispatch!(effort.level, simd => integrate(simd, first_width, &panels, ks));
        for (sums, &k) in sums.iter_mut().zip(ks) {
            *sums = sums.map(|sum| sum * (0.5 * k).exp() / std::f64::consts::PI);
            sums[0] = (sums[0] + black::time_value(k, variance.sqrt())).max(0.0);
        }
        sums
    }

    /// For a fit: each `k`'s implied vol, and then its gradient. Where the price is too small to resolve,
    /// the vol is that of the smallest one that can be, an upper bound that does not pull on the parameters.
    pub fn vols(&self, tau: f64, ks: &[f64], effort: Effort) -> Vec<[f64; 6]> {
        let to_vol = |(values, &k): ([f64; 6], &f64)| {
            let deviation = effort.deviation(k, values[0]);
            let per_price = if values[0] > effort.floor(k) { 1.0 / black::time_value_slope(k, deviation) } else { 0.0 };
            std::array::from_fn(|index| if index == 0 { deviation } else { values[index] * per_price } / tau.sqrt())
        };
        self.time_values(tau, ks, effort).into_iter().zip(ks).map(to_vol).collect()
    }

    fn panels(&self, tau: f64, variance: f64, farthest: f64, effort: Effort) -> (f64, Vec<Panel>) {
        let own_phase =
            (self.rho.abs() * (self.v0 + self.kappa * self.theta * tau) / self.sigma).min(4.0 * variance.sqrt());
        let widest = PANEL_PHASE / (farthest + own_phase + 3.0 * variance.sqrt());
        // The nearest singularity is where the moments explode, and a panel beside it must be narrow.
        let narrowest = 3.0 * (0.5 + 0.9 / (self.sigma * tau));
        let first_width = widest / (widest / narrowest).log2().ceil().max(0.0).exp2();
        let (mut panels, mut start, mut width) = (Vec::new(), 0.0, first_width);
        loop {
            let doubled = panels.len() > 1 && width < 0.99 * widest;
            width *= if doubled { 2.0 } else { 1.0 };
            let mut size = 0.0;
            let terms = RULE.map(|(node, weight)| {
                let [left, right] = [-node, node].map(|node| {
                    let u = start + 0.5 * width * (1.0 + node);
                    let mut values = characteristic::with_gradient(self, tau, u);
                    let control = (-0.5 * variance * (u * u + 0.25)).exp();
                    let scale = -0.5 * width * weight / (u * u + 0.25);
                    size -= scale * (values[0].l1_norm() + control);
                    values[0] -= control;
                    values.map(|value| value * scale)
                });
                std::array::from_fn(|index| [right[index] + left[index], right[index] - left[index]])
            });
            panels.push(Panel { doubled, terms });
            start += width;
            if size < effort.tolerance || size.is_nan() || panels.len() >= effort.most_panels {
                return (first_width, panels);
            }
        }
    }
}

/// Sums `Re(exp(-iuk) term)` with one strike in each lane. Angles advance by rotation, so only the
/// first panel needs sines and cosines.
#[simd]
fn integrate<S: Simd>(simd: S, first_width: f64, panels: &[Panel], ks: &[f64]) -> Vec<[f64; 6]> {
    type Turn<S> = (<S as Simd>::f64s, <S as Simd>::f64s);
    #[inline(always)]
    fn rotate<S: Simd>(a: Turn<S>, b: Turn<S>) -> Turn<S> {
        (a.0.mul_sub(b.0, a.1 * b.1), a.0.mul_add(b.1, a.1 * b.0))
    }
    let zero = S::f64s::splat(simd, 0.0);
    let mut results = Vec::with_capacity(ks.len());
    for ks in ks.chunks(S::f64s::LEN) {
        // The angle from the panel's centre to each node, and then to its edge.
        let mut turns: [Turn<S>; RULE.len() + 1] = [(zero, zero); _];
        for (index, turn) in turns.iter_mut().enumerate() {
            for (lane, k) in ks.iter().enumerate() {
                (turn.1[lane], turn.0[lane]) =
                    (0.5 * first_width * RULE.get(index).map_or(1.0, |rule| rule.0) * k).sin_cos();
            }
        }
        let (mut edge, mut sums) = ((zero + 1.0, zero), [zero; 6]);
        for panel in panels {
            if panel.doubled {
                for turn in &mut turns {
                    *turn = rotate::<S>(*turn, *turn);
                }
            }
            let mut about_centre = [(zero, zero); 6];
            for (&(cosine, sine), terms) in turns.iter().zip(&panel.terms) {
                for ((real, imaginary), [sum, difference]) in about_centre.iter_mut().zip(terms) {
                    *real = cosine.mul_add(sum.re, sine.mul_add(difference.im, *real));
                    *imaginary = cosine.mul_add(sum.im, sine.mul_add(-difference.re, *imaginary));
                }
            }
            let centre = rotate::<S>(edge, turns[RULE.len()]);
            for (sum, (real, imaginary)) in sums.iter_mut().zip(about_centre) {
                *sum = centre.0.mul_add(real, centre.1.mul_add(imaginary, *sum));
            }
            edge = rotate::<S>(centre, turns[RULE.len()]);
        }
        results.extend((0..ks.len()).map(|lane| sums.map(|sum| sum[lane])));
    }
    results
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gradients_match_finite_differences() {
        let (centre, ks) = ([0.03, 2.5, 0.05, 1.1, -0.7], [-0.2, -0.02, 0.0, 0.05]);
        for ((_, level), tau) in crate::simd::levels().into_iter().flat_map(|level| [0.05, 3.0].map(|tau| (level, tau)))
        {
            let vols = |values| Heston::from_array(values).vols(tau, &ks, Effort::for_pricing(level));
            for parameter in 0..5 {
                let moved = |step: f64| {
                    vols(std::array::from_fn(|index| centre[index] + if index == parameter { step } else { 0.0 }))
                };
                for ((exact, up), down) in vols(centre).iter().zip(moved(1e-5)).zip(moved(-1e-5)) {
                    let slope = (up[0] - down[0]) / 2e-5;
                    assert!(
                        (exact[parameter + 1] - slope).abs() < 1e-5 * (1.0 + slope.abs()),
                        "{exact:?} against {slope}"
                    );
                }
            }
        }
    }
}
