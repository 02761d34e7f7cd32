//! A fitted mixture: its prices and vols, and how it is carried to any time.

use crate::pricing::{Contract, Expiry, smile};
use crate::simd::Level;
use crate::simd::double::{exp, mills_ratio};
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use implied_vol::{DefaultSpecialFn, SpecialFn};

/// The deviations beyond which a lognormal adds nothing to a time value, and the least time value with a vol of its own.
const REACH: f64 = 8.0;
const FAINTEST: f64 = 1e-15;
const SECANT_STEPS: usize = 5;
/// The deviations within which two quotes are of one strike.
const SAME_STRIKE: f64 = 1e-9;

/// The distribution of the underlying over its forward at one time.
#[derive(Clone, Debug)]
pub struct Mixture {
    pub tau: f64,
    /// The lognormals' means in increasing order, each with its probability.
    pub atoms: Vec<(f64, f64)>,
    /// The deviation that the lognormals share.
    pub kernel: f64,
}

impl Mixture {
    /// The prices of the options that are out of the money, at strikes `exp(ks)` in any order.
    pub fn time_values(&self, ks: &[f64], strikes: &[f64], level: Level) -> Vec<f64> {
        dispatch!(level, simd => time_values(simd, self, ks, strikes))
    }

    /// The implied vols. Far beyond the last atom only the lognormal is left, and its vol is the floor.
    pub fn vols(&self, ks: &[f64], level: Level) -> Vec<f64> {
        let strikes: Vec<_> = ks.iter().map(|k| k.exp()).collect();
        let values = self.time_values(ks, &strikes, level);
        let quote = |(&strike, &value): (&f64, &f64)| (Contract { strike, is_call: strike >= 1.0 }, value);
        let quotes: Vec<_> = strikes.iter().zip(&values).map(quote).collect();
        let vols = smile::implied_vols(&Expiry { tau: self.tau, rate: 0.0, forward: 1.0 }, &quotes, level);
        let floor = self.kernel / self.tau.sqrt();
        let floored = |(vol, value): (Result<f64, _>, f64)| match vol {
            Ok(vol) if value > FAINTEST => vol.max(floor),
            _ => floor,
        };
        vols.into_iter().zip(values).map(floored).collect()
    }

    /// For each of Black's `d1s`, the log-moneyness that has it at its own vol, and that vol, by the secant method.
    pub fn at_d1(&self, d1s: &[f64], level: Level) -> (Vec<f64>, Vec<f64>) {
        let (root, mut ks, mut slopes) = (self.tau.sqrt(), vec![0.0; d1s.len()], vec![0.0_f64; d1s.len()]);
        let mut vols = self.vols(&ks, level);
        for _ in 0..SECANT_STEPS {
            let step = |at: usize| {
                let deviation = vols[at] * root;
                let miss = deviation * (0.5 * deviation - d1s[at]) - ks[at];
                miss / (1.0 - (deviation - d1s[at]) * slopes[at]).clamp(0.3, 3.0)
            };
            let steps: Vec<_> = (0..ks.len()).map(step).collect();
            ks.iter_mut().zip(&steps).for_each(|(k, step)| *k += step);
            let before = std::mem::replace(&mut vols, self.vols(&ks, level));
            for at in (0..ks.len()).filter(|&at| steps[at].abs() > 1e-9) {
                slopes[at] = (vols[at] - before[at]) * root / steps[at];
            }
        }
        (ks, vols)
    }

    /// The vol of a variance swap, from the smile at some quoted strikes. NaN if there are none.
    ///
    /// Its variance is the mean of the implied variance when -d2 is standard normal (Fukasawa, 2012). That is taken as
    /// linear between the strikes and flat beyond them, as the far tails rest on no price.
    pub fn swap_vol(&self, ks: &[f64], level: Level) -> f64 {
        let root = self.tau.sqrt();
        // Each stretch adds its slope times the difference of two ramps, each of which has the mean of (Z - z)+.
        let knot = |(k, vol): (&f64, f64)| {
            let z = k / (vol * root) + 0.5 * vol * root;
            (z, vol * vol, (-0.5 * z * z).exp() / std::f64::consts::TAU.sqrt() - z * DefaultSpecialFn::norm_cdf(-z))
        };
        let mut knots: Vec<_> = ks.iter().zip(self.vols(ks, level)).map(knot).collect();
        knots.sort_by(|one, other| one.0.total_cmp(&other.0));
        let stretches = knots.windows(2).filter(|ends| ends[1].0 - ends[0].0 > SAME_STRIKE);
        let added = stretches.map(|ends| (ends[1].1 - ends[0].1) / (ends[1].0 - ends[0].0) * (ends[0].2 - ends[1].2));
        (knots.first().map_or(f64::NAN, |knot| knot.1) + added.sum::<f64>()).sqrt()
    }

    /// The distribution at any time, from those at the expiries.
    ///
    /// Between two, each quantile moves in a straight line, which keeps the convex order and the smile's
    /// shape. Before the first they start from the forward. After the last, the lognormal takes up the variance.
    pub fn at(mixtures: &[Self], tau: f64, level: Level) -> Self {
        let split = mixtures.partition_point(|mixture| mixture.tau < tau);
        let today = Self { tau: 0.0, atoms: vec![(1.0, 1.0)], kernel: 0.0 };
        let before = split.checked_sub(1).map_or(&today, |index| &mixtures[index]);
        let deviation =
            |mixture: &Self| if mixture.tau > 0.0 { mixture.vols(&[0.0], level)[0] * mixture.tau.sqrt() } else { 0.0 };
        let Some(after) = mixtures.get(split) else {
            let kernel = before.kernel.hypot(deviation(before) * (tau / before.tau - 1.0).sqrt());
            return Self { tau, kernel, ..before.clone() };
        };
        if after.tau == tau {
            return after.clone();
        }
        let (start, end, elapsed) =
            (deviation(before), deviation(after), (tau - before.tau) / (after.tau - before.tau));
        let wanted = (start * start + elapsed * (end * end - start * start)).sqrt();
        let share = if (end - start).abs() > 1e-9 { (wanted - start) / (end - start) } else { elapsed };
        let between = |from: f64, to: f64| from + share * (to - from);
        Self { tau, atoms: matched(&before.atoms, &after.atoms, between), kernel: between(before.kernel, after.kernel) }
    }
}

/// The time values. Strikes that are close together share their atoms, and so are quickest.
#[simd]
fn time_values<S: Simd>(simd: S, mixture: &Mixture, ks: &[f64], strikes: &[f64]) -> Vec<f64> {
    let (Mixture { atoms, kernel, .. }, zero) = (mixture, S::f64s::splat(simd, 0.0));
    let (half, reciprocal, reach) = (0.5 * kernel, 1.0 / kernel, kernel * (REACH + 0.5 * kernel));
    let logs: Vec<_> = atoms.iter().map(|atom| atom.0.ln()).collect();
    let mut values = Vec::with_capacity(ks.len());
    for (ks, strikes) in ks.chunks(S::f64s::LEN).zip(strikes.chunks(S::f64s::LEN)) {
        let k = S::f64s::from_fn(simd, |lane| ks[lane.min(ks.len() - 1)]);
        let strike = S::f64s::from_fn(simd, |lane| strikes[lane.min(ks.len() - 1)]);
        let (lowest, highest) = ks.iter().fold((ks[0], ks[0]), |(low, high), &k| (k.min(low), k.max(high)));
        let (sign, mut sum) = (k.simd_lt(zero).select(zero + 1.0, zero - 1.0), zero);
        for (&(mean, probability), &log) in atoms.iter().zip(&logs) {
            let mut value = ((strike - mean) * sign).max(0.0);
            if lowest - reach <= log && log <= highest + reach {
                // Black's two terms share one density, which leaves a difference of Mills's ratios.
                let distance = (k - log).abs();
                let (near, far) = (distance * reciprocal - half, distance * reciprocal + half);
                let density = exp::<S>(near * near * -0.5) * (1.0 / std::f64::consts::TAU.sqrt());
                let (first, second) = (density * mills_ratio::<S>(near.abs()), density * mills_ratio::<S>(far));
                let share = near.simd_lt(zero).select(-first + 1.0, first) - second;
                value += distance.simd_lt(zero + 0.999 * reach).select(strike.min(mean) * share, zero);
            }
            sum += value * probability;
        }
        values.extend_from_slice(&sum.as_slice()[..ks.len()]);
    }
    values
}

/// An atom `between` the two values at each quantile of two distributions.
///
/// They are matched from each end to the median, because a tiny probability far above the forward can hold much of
/// the mean, and the rounding of all the others would swamp it.
fn matched(from: &[(f64, f64)], to: &[(f64, f64)], between: impl Fn(f64, f64) -> f64) -> Vec<(f64, f64)> {
    type Atoms<'a, 'b> = &'a mut dyn Iterator<Item = &'b (f64, f64)>;
    let mut atoms = Vec::with_capacity(from.len() + to.len() + 1);
    let mut half = |from: Atoms, to: Atoms| {
        let (mut one, mut other, mut left) = (from.next().copied(), to.next().copied(), 0.5_f64);
        while let (Some(source), Some(target), true) = (one, other, left > 0.0) {
            let moved = left.min(source.1).min(target.1);
            atoms.push((between(source.0, target.0), moved));
            left -= moved;
            one = if source.1 > moved { Some((source.0, source.1 - moved)) } else { from.next().copied() };
            other = if target.1 > moved { Some((target.0, target.1 - moved)) } else { to.next().copied() };
        }
        atoms.len()
    };
    let lower = half(&mut from.iter(), &mut to.iter());
    half(&mut from.iter().rev(), &mut to.iter().rev());
    atoms[lower..].reverse();
    atoms
}
