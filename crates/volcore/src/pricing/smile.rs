//! Black's formula and its inverse for many options of one expiry, one in each vector lane.

use super::{Contract, Expiry, NoVol, black};
use crate::simd::Level;
use crate::simd::double::{exp, ln, mills_ratio};
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

/// The normal density at zero.
const PEAK: f64 = 0.398_942_280_401_432_7;
/// The method is of the fourth order, so a relative step this small leaves an error below 1e-12.
const LAST_STEP: f64 = 5e-4;
const MOST_ITERATIONS: usize = 6;

/// A European option's discounted price, with its slopes in the forward and in the vol.
#[derive(Clone, Copy, Default)]
pub struct Priced {
    pub price: f64,
    pub delta: f64,
    pub vega: f64,
}

/// Prices each contract at its own vol, which must be positive.
pub fn prices(expiry: &Expiry, options: &[(Contract, f64)], level: Level) -> Vec<Priced> {
    dispatch!(level, simd => price_lanes(simd, expiry, options))
}

/// The vol of each discounted price. It agrees with `black::implied_vol` to about 1e-12.
pub fn implied_vols(expiry: &Expiry, quotes: &[(Contract, f64)], level: Level) -> Vec<Result<f64, NoVol>> {
    dispatch!(level, simd => invert_lanes(simd, expiry, quotes))
}

/// A contract with its bid, mid and ask.
pub type Quote = (Contract, [f64; 3]);

/// The vols of a bid, a mid and an ask, or why the mid has none. A side without one is NaN.
pub type Band = Result<[f64; 3], NoVol>;

pub fn bands(expiry: &Expiry, quotes: &[Quote], level: Level) -> Vec<Band> {
    let prices: Vec<_> = quotes.iter().flat_map(|&(contract, prices)| prices.map(|price| (contract, price))).collect();
    let band = |vols: &[Result<f64, NoVol>]| Ok([vols[0].unwrap_or(f64::NAN), vols[1]?, vols[2].unwrap_or(f64::NAN)]);
    implied_vols(expiry, &prices, level).chunks_exact(3).map(band).collect()
}

/// The time value over the root of forward times strike, its slope in the deviation, and the chance, with the larger
/// of the two as numeraire, that the option out of the money ends in it. `distance` is the size of the log-moneyness.
#[inline(always)]
fn time_value<S: Simd>(distance: S::f64s, ceiling: S::f64s, deviation: S::f64s) -> [S::f64s; 3] {
    let (far, half) = (distance / deviation, deviation * 0.5);
    let slope = exp::<S>(far.mul_add(far, half * half) * -0.5) * PEAK;
    let (near_tail, far_tail) = (slope * mills_ratio::<S>((far - half).abs()), slope * mills_ratio::<S>(far + half));
    [far.simd_ge(half).select(near_tail, ceiling - near_tail) - far_tail, slope, far_tail * ceiling]
}

#[simd]
fn price_lanes<S: Simd>(simd: S, expiry: &Expiry, options: &[(Contract, f64)]) -> Vec<Priced> {
    let (forward, discount, root) = (expiry.forward, expiry.discount(), expiry.tau.sqrt());
    let mut results = Vec::with_capacity(options.len());
    for options in options.chunks(S::f64s::LEN) {
        let (mut strike, mut deviation) = (S::f64s::splat(simd, forward), S::f64s::splat(simd, 1.0));
        for (lane, (contract, vol)) in options.iter().enumerate() {
            (strike[lane], deviation[lane]) = (contract.strike, vol * root);
        }
        let (ratio, unit) = (strike.min(forward) / strike.max(forward), (strike * forward).sqrt());
        let [value, slope, chance] = time_value::<S>(-ln::<S>(ratio), ratio.sqrt(), deviation);
        let (value, vega) = (value * unit, slope * unit * (discount * root));
        let call_delta = strike.simd_ge(forward).select((value + strike * chance) / forward, -chance + 1.0);
        for (lane, (contract, _)) in options.iter().enumerate() {
            let delta = if contract.is_call { call_delta[lane] } else { call_delta[lane] - 1.0 };
            let price = discount * (value[lane] + contract.payoff(forward));
            results.push(Priced { price, delta: discount * delta, vega: vega[lane] });
        }
    }
    results
}

/// Householder's method on the logarithm of the time value, from the normal model's answer.
#[simd]
fn invert_lanes<S: Simd>(simd: S, expiry: &Expiry, quotes: &[(Contract, f64)]) -> Vec<Result<f64, NoVol>> {
    let (forward, growth, per_root) = (expiry.forward, 1.0 / expiry.discount(), 1.0 / expiry.tau.sqrt());
    let mut results = Vec::with_capacity(quotes.len());
    for quotes in quotes.chunks(S::f64s::LEN) {
        let (mut strike, mut target) = (S::f64s::splat(simd, forward), S::f64s::splat(simd, 0.01 * forward));
        let first = results.len();
        for (lane, &(contract, price)) in quotes.iter().enumerate() {
            let bounded = black::check_bounds(expiry, contract, price * growth);
            if bounded.is_ok() {
                (strike[lane], target[lane]) = (contract.strike, price * growth - contract.payoff(forward));
            }
            results.push(bounded.map(|()| f64::NAN));
        }
        let ratio = strike.min(forward) / strike.max(forward);
        let (distance, ceiling, target) = (-ln::<S>(ratio), ratio.sqrt(), target / (strike * forward).sqrt());
        let apart = distance.max(target * 1e-6);
        let decay = ln::<S>(apart / target + 1.0);
        let mut deviation = apart * (decay * decay * 0.0796 / (decay + 6.5) + 1.0).sqrt() / (decay * PEAK);
        let mut step = deviation;
        for _ in 0..MOST_ITERATIONS {
            // A lane that has converged stands still, so that its result does not depend on its neighbours.
            let is_open = step.abs().simd_gt(deviation * LAST_STEP);
            if !is_open.any_true() {
                break;
            }
            let [value, slope, _] = time_value::<S>(distance, ceiling, deviation);
            let (rise, inverse) = (slope / value, S::f64s::splat(simd, 1.0) / deviation);
            let far = distance * inverse * inverse;
            let bend = far * far * deviation - deviation * 0.25;
            let second = bend - rise;
            let third = second * (second - rise) - far * far * 3.0 - 0.25;
            let newton = ln::<S>(target / value) / rise;
            let factor =
                (newton * second * 0.5 + 1.0) / newton.mul_add(newton.mul_add(third * (1.0 / 6.0), second), 1.0);
            step = is_open.select(newton * factor.max(0.5).min(2.0), S::f64s::splat(simd, 0.0));
            deviation = (deviation + step).max(deviation * 0.25);
        }
        for (lane, (result, &(contract, price))) in results[first..].iter_mut().zip(quotes).enumerate() {
            // At the ends of the range the time value loses too many digits for this method.
            let is_sound = step[lane].abs() <= deviation[lane] * LAST_STEP
                && (1e-4..8.0).contains(&deviation[lane])
                && target[lane] > 1e-100;
            if result.is_ok() {
                *result =
                    if is_sound { Ok(deviation[lane] * per_root) } else { black::implied_vol(expiry, contract, price) };
            }
        }
    }
    results
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lanes_agree_with_the_scalar_formulas() {
        let expiry = Expiry { tau: 0.7, rate: 0.04, forward: 120.0 };
        let mut options = Vec::new();
        for vol in [0.002, 0.02, 0.2, 1.0, 4.0, 7.0] {
            for step in -40..=40 {
                let strike = expiry.forward * (f64::from(step) * 0.15 * vol).exp();
                options.push((Contract { strike, is_call: step >= 0 }, vol));
            }
        }
        for (_, level) in crate::simd::levels() {
            let priced = prices(&expiry, &options, level);
            let exact = |&(contract, vol): &(Contract, f64)| (contract, black::price(&expiry, contract, vol));
            let quotes: Vec<_> = options.iter().map(exact).collect();
            for (index, found) in implied_vols(&expiry, &quotes, level).into_iter().enumerate() {
                let (contract, vol) = options[index];
                assert!((priced[index].price / quotes[index].1 - 1.0).abs() < 1e-9, "{contract:?} at {vol}");
                assert!((found.unwrap() - vol).abs() < 1e-12 * vol.max(1.0), "{contract:?} at {vol}: {found:?}");
                let at = |forward| black::price(&Expiry { forward, ..expiry }, contract, vol);
                let slope = (at(expiry.forward + 1e-5) - at(expiry.forward - 1e-5)) / 2e-5;
                assert!((priced[index].delta - slope).abs() < 1e-6, "{contract:?} at {vol}");
            }
        }
    }
}
