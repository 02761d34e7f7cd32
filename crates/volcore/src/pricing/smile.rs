//! Black's formula and its inverse for many options, one in each vector lane.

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
/// The share of a price under which its time value is too few of its digits.
const LEAST_TIME_VALUE: f64 = 1e-4;
/// The options that are inverted at once. A vector has two lanes at least.
const BLOCK: usize = 32;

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
    let mut vols = vec![Err(NoVol::Undetermined); quotes.len()];
    invert(&mut vols, |index| (*expiry, quotes[index].0, quotes[index].1), level);
    vols
}

/// The same for options of any expiries. `option` gives each one's terms and price by its index.
pub fn invert(vols: &mut [Result<f64, NoVol>], option: impl Fn(usize) -> (Expiry, Contract, f64), level: Level) {
    let mut block = Block::default();
    for (vols, first) in vols.chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
        for lane in 0..vols.len() {
            let (Expiry { tau, rate, forward }, contract, price) = option(first + lane);
            (block.taus[lane], block.rates[lane], block.forwards[lane]) = (tau, rate, forward);
            (block.strikes[lane], block.payoffs[lane], block.prices[lane]) =
                (contract.strike, contract.payoff(forward), price);
        }
        let found = dispatch!(level, simd => invert_lanes(simd, &block, vols.len()));
        // In one loop each result would pass through the stack in pieces, which stalls its load.
        vols.iter_mut().zip(found).for_each(|(vol, found)| *vol = Ok(found));
        for lane in (0..vols.len()).filter(|&lane| found[lane] == 0.0) {
            let (expiry, contract, price) = option(first + lane);
            vols[lane] = black::implied_vol(&expiry, contract, price);
        }
    }
}

/// Options in columns. Each step is taken for all of them in turn, so that their long chains of arithmetic overlap.
#[derive(Default)]
struct Block {
    taus: [f64; BLOCK],
    rates: [f64; BLOCK],
    forwards: [f64; BLOCK],
    strikes: [f64; BLOCK],
    /// What exercise would pay at the forward.
    payoffs: [f64; BLOCK],
    prices: [f64; BLOCK],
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
pub(crate) fn time_value<S: Simd>(distance: S::f64s, ceiling: S::f64s, deviation: S::f64s) -> [S::f64s; 3] {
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

/// Householder's method on the logarithm of the time value, from the normal model's answer. A vol is zero where the
/// price is out of bounds, or so near one that the time value loses too many digits for this method.
#[simd]
fn invert_lanes<S: Simd>(simd: S, block: &Block, count: usize) -> [f64; BLOCK] {
    let (zero, one) = (S::f64s::splat(simd, 0.0), S::f64s::splat(simd, 1.0));
    let vectors = count.div_ceil(S::f64s::LEN);
    let mut searches =
        [Search::<S> { distance: zero, ceiling: zero, target: zero, deviation: zero, step: zero }; BLOCK / 2];
    for (search, at) in searches[..vectors].iter_mut().zip((0..).step_by(S::f64s::LEN)) {
        let lanes = at..at + S::f64s::LEN;
        let forward = S::f64s::from_slice(simd, &block.forwards[lanes.clone()]);
        let strike = S::f64s::from_slice(simd, &block.strikes[lanes.clone()]);
        let rate = S::f64s::from_slice(simd, &block.rates[lanes.clone()]);
        let interest = rate * S::f64s::from_slice(simd, &block.taus[lanes.clone()]);
        let price = S::f64s::from_slice(simd, &block.prices[lanes.clone()]) * exp::<S>(interest);
        let time_value = price - S::f64s::from_slice(simd, &block.payoffs[lanes]);
        let (ratio, unit) = (strike.min(forward) / strike.max(forward), (strike * forward).sqrt());
        let (distance, ceiling, target) = (-ln::<S>(ratio), ratio.sqrt(), time_value / unit);
        let is_inside = time_value.simd_gt(price * LEAST_TIME_VALUE)
            & target.simd_gt(1e-100)
            & target.simd_lt(ceiling)
            & strike.min(forward).simd_gt(0.0)
            & interest.abs().simd_lt(100.0);
        let apart = distance.max(target * 1e-6);
        let decay = ln::<S>(apart / target + 1.0);
        let guess = apart * (decay * decay * 0.0796 / (decay + 6.5) + 1.0).sqrt() / (decay * PEAK);
        let deviation = is_inside.select(guess, zero);
        *search = Search { distance, ceiling, target, deviation, step: deviation };
    }
    for _ in 0..MOST_ITERATIONS {
        for Search { distance, ceiling, target, deviation, step } in &mut searches[..vectors] {
            // A lane that has converged stands still, so that its result does not depend on its neighbours.
            let is_open = step.abs().simd_gt(*deviation * LAST_STEP);
            if !is_open.any_true() {
                continue;
            }
            let [value, slope, _] = time_value::<S>(*distance, *ceiling, *deviation);
            let (rise, inverse) = (slope / value, one / *deviation);
            let far = *distance * inverse * inverse;
            let bend = far * far * *deviation - *deviation * 0.25;
            let second = bend - rise;
            let third = second * (second - rise) - far * far * 3.0 - 0.25;
            let newton = ln::<S>(*target / value) / rise;
            let factor =
                (newton * second * 0.5 + 1.0) / newton.mul_add(newton.mul_add(third * (1.0 / 6.0), second), 1.0);
            *step = is_open.select(newton * factor.max(0.5).min(2.0), zero);
            *deviation = (*deviation + *step).max(*deviation * 0.25);
        }
    }
    let mut vols = [0.0; BLOCK];
    for (&Search { deviation, step, .. }, at) in searches[..vectors].iter().zip((0..).step_by(S::f64s::LEN)) {
        let tau = S::f64s::from_slice(simd, &block.taus[at..at + S::f64s::LEN]);
        let has_converged = step.abs().simd_le(deviation * LAST_STEP);
        let is_sound = has_converged & deviation.simd_gt(1e-4) & deviation.simd_lt(8.0) & tau.simd_gt(0.0);
        is_sound.select(deviation / tau.sqrt(), zero).store_slice(&mut vols[at..at + S::f64s::LEN]);
    }
    vols
}

/// The search for the deviations at which `time_value` is the `target`, and its last step.
#[derive(Clone, Copy)]
struct Search<S: Simd> {
    distance: S::f64s,
    ceiling: S::f64s,
    target: S::f64s,
    deviation: S::f64s,
    step: S::f64s,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_terms_get_the_scalar_inversions_answer() {
        let odd = [f64::NAN, -1.0, 0.0, 1e-12, 0.3, 20.0, 100.0, 130.0, f64::INFINITY];
        let pick = |index: usize, place: u32| odd[index / odd.len().pow(place) % odd.len()];
        let option = |index: usize| {
            let expiry = Expiry { tau: pick(index, 0), rate: 0.01 * pick(index, 1), forward: pick(index, 2) };
            (expiry, Contract { strike: pick(index, 3), is_call: index >= odd.len().pow(5) }, pick(index, 4))
        };
        for (_, level) in crate::simd::levels() {
            let mut vols = vec![Ok(0.0); 2 * odd.len().pow(5)];
            invert(&mut vols, option, level);
            for (index, found) in vols.into_iter().enumerate() {
                let (expiry, contract, price) = option(index);
                match (found, black::implied_vol(&expiry, contract, price)) {
                    (Ok(found), Ok(exact)) => assert!((found - exact).abs() <= 1e-9 * exact, "{:?}", option(index)),
                    (found, exact) => assert_eq!(found, exact, "{:?}", option(index)),
                }
            }
        }
    }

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
