//! One expiry's forward from put-call parity near the money.

use super::Slice;
use crate::pricing::american::{EarlyExercise, can_pay};
use crate::pricing::{Carry, Contract, Expiry, black};
use crate::robust;
use crate::simd::Level;

const NEAREST_PAIRS: usize = 4;
/// More pairs, this many standard deviations from the money. They show when a dividend falls.
const OUTER_PAIRS: [f64; 4] = [-0.5, 0.5, -1.0, 1.0];
/// Beyond this many standard deviations an American option is mostly its premium, and says little of the forward.
const REACH: f64 = 1.5;
const MOST_ITERATIONS: usize = 8;
const SMALL_MOVE: f64 = 1e-4;

/// The call and the put of one strike, at mid.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    pub strike: f64,
    pub call: f64,
    pub put: f64,
    /// How far the difference of the two mids may be from the truth.
    pub noise: f64,
}

/// Every strike at which both options have a bid and a spread no larger than their price.
pub(super) fn pairs(slice: &Slice) -> Vec<Pair> {
    let spread = |index: usize| slice.asks[index] - slice.bids[index];
    let sound = |index: usize| slice.bids[index] > 0.0 && (0.0..=slice.mid(index)).contains(&spread(index));
    let pair = |second: usize| {
        let (first, strike) = (second - 1, slice.strikes[second]);
        let paired = slice.strikes[first] == strike && slice.is_call[first] != slice.is_call[second];
        let (call, put) = if slice.is_call[first] { (first, second) } else { (second, first) };
        (paired && sound(call) && sound(put)).then(|| {
            let noise = 0.5 * (spread(call).powi(2) + spread(put).powi(2)).sqrt() + 2e-5 * strike;
            Pair { strike, call: slice.mid(call), put: slice.mid(put), noise }
        })
    };
    let mut pairs = Vec::with_capacity(slice.asks.len() / 2);
    pairs.extend((1..slice.asks.len()).filter_map(pair));
    pairs
}

/// The pairs that decide an expiry's forward, and the forward that they give if they are European.
pub(super) struct Parity {
    pub expiry: Expiry,
    pub pairs: Vec<Pair>,
}

/// A way to the forward, and how badly it leaves the strikes in disagreement.
pub(super) struct Fit {
    pub carry: Carry,
    pub misfit: f64,
}

/// How finely to solve: lattice steps, and the forward's relative tolerance.
#[derive(Clone, Copy)]
pub(super) struct Precision {
    pub steps: usize,
    pub tolerance: f64,
    pub level: Level,
}

impl Parity {
    pub fn new(all: &[Pair], tau: f64, rate: f64, with_outer_pairs: bool) -> Option<Self> {
        let growth = (rate * tau).exp();
        let implied = |pair: &Pair| (pair.strike + growth * (pair.call - pair.put), pair.noise);
        let nearest_to = |strike: f64, count: usize| {
            let split = all.partition_point(|pair| pair.strike < strike);
            let mut near = all[split.saturating_sub(count)..all.len().min(split + count)].to_vec();
            near.sort_by(|a, b| (a.strike - strike).abs().total_cmp(&(b.strike - strike).abs()));
            near.truncate(count);
            near
        };
        // Calls cost more than puts below the forward, so counting them finds the money whatever a few pairs say.
        let money = all.get(all.iter().filter(|pair| pair.call > pair.put).count()).or(all.last())?;
        let guess = robust::median(nearest_to(money.strike, 3).iter().map(|pair| implied(pair).0));
        let mut pairs = nearest_to(guess, NEAREST_PAIRS);
        // A straddle at the money costs 0.8 standard deviations.
        let deviation =
            robust::median(pairs.iter().map(|pair| pair.call + pair.put)).min(pairs[0].call + pairs[0].put) / 0.8;
        let reach = (REACH * deviation).max((pairs[0].strike - guess).abs());
        for distance in OUTER_PAIRS.iter().filter(|_| with_outer_pairs) {
            let unused = |pair: &Pair| pairs.iter().all(|used| used.strike != pair.strike);
            pairs.extend(nearest_to(guess + distance * deviation, 3).into_iter().find(unused));
        }
        pairs.retain(|pair| (pair.strike - guess).abs() <= reach);
        let forward = robust::centre(&pairs.iter().map(implied).collect::<Vec<_>>());
        (forward > 0.0 && tau > 0.0).then_some(Self { expiry: Expiry { tau, rate, forward }, pairs })
    }

    /// The forward at which parity holds once the early-exercise premiums are taken out. They depend on
    /// how the underlying gets there, which `way_to` says for any forward.
    pub fn american(&self, way_to: impl Fn(Expiry) -> Carry, start: f64, precision: Precision) -> Fit {
        let at = |forward| way_to(Expiry { forward, ..self.expiry });
        let mut carry = at(start);
        let exercise = EarlyExercise::new(&carry, precision.steps, precision.level);
        let mut premiums = vec![0.0; 2 * self.pairs.len()];
        let (mut last, mut misfit) = (None::<(f64, f64)>, f64::INFINITY);
        for _ in 0..MOST_ITERATIONS {
            let forward = carry.expiry.forward;
            let moved = last.map_or(1.0, |(last_forward, _)| (last_forward / forward - 1.0).abs());
            if carry.escrowed_spot() <= 0.0 {
                return Fit { carry, misfit: f64::INFINITY };
            }
            if can_pay(&carry, true) || can_pay(&carry, false) {
                // Vols and premiums depend on each other, so a second pass follows a large move of the forward.
                for _ in 0..if moved > SMALL_MOVE && precision.tolerance < SMALL_MOVE { 2 } else { 1 } {
                    let options = self.options(&carry.expiry, &premiums);
                    premiums = exercise.premiums(&carry, &options).into_iter().map(|premium| premium.money).collect();
                }
            } else {
                premiums.fill(0.0);
            }
            let growth = 1.0 / carry.expiry.discount();
            let implied = |(pair, premium): (&Pair, &[f64])| {
                (pair.strike + growth * (pair.call - premium[0] - pair.put + premium[1]), pair.noise)
            };
            let forwards: Vec<_> = self.pairs.iter().zip(premiums.chunks(2)).map(implied).collect();
            let centre = robust::centre(&forwards);
            misfit = forwards.iter().map(|(value, noise)| (value - centre).abs() / noise).sum();

            let gap = centre - forward;
            let stretch = last.map_or(1.0, |(last_forward, last_gap)| (last_forward - forward) / (gap - last_gap));
            let step = gap * if stretch.is_finite() { stretch.clamp(0.3, 4.0) } else { 1.0 };
            last = Some((forward, gap));
            carry = at((forward + step).max(0.5 * forward));
            if step.abs() < precision.tolerance * forward {
                break;
            }
        }
        Fit { carry, misfit }
    }

    /// Each pair's call and put, both at the vol of the one that is out of the money.
    fn options(&self, expiry: &Expiry, premiums: &[f64]) -> Vec<(Contract, f64)> {
        let both = |(pair, premium): (&Pair, &[f64])| {
            let [call, put] = [true, false].map(|is_call| Contract { strike: pair.strike, is_call });
            let (outside, price) = if pair.strike >= expiry.forward {
                (call, pair.call - premium[0])
            } else {
                (put, pair.put - premium[1])
            };
            let vol = black::implied_vol(expiry, outside, price).unwrap_or(0.0);
            [(call, vol), (put, vol)]
        };
        self.pairs.iter().zip(premiums.chunks(2)).flat_map(both).collect()
    }
}
