//! When a lattice's options are exercised, and from that the slopes of their prices in every part of the carry.
//!
//! The holder's policy is the best one, so a small change in it changes no price (the envelope theorem). With the policy
//! held still a price is linear in the spot and the dividends, and one pass forward through the lattice gives all slopes.

use super::smile::Priced;
use super::{Carry, Contract, Dividend, Lattice};
use crate::simd::{MAX_LANES, store};
use fearless_simd::prelude::*;
use std::cell::Cell;

/// The slopes of some options' discounted prices. Each is taken with the others' variables held still.
#[derive(Default)]
pub struct Slopes {
    pub vol: Vec<f64>,
    pub spot: Vec<f64>,
    /// In the residual yield times the time to expiry.
    pub borrow: Vec<f64>,
    pub rate: Vec<f64>,
    /// For each dividend in turn, an entry for each option.
    pub amounts: Vec<f64>,
    pub times: Vec<f64>,
}

impl Slopes {
    /// The slopes of options that are held to the expiry.
    pub fn european(carry: &Carry, priced: &[Priced]) -> Self {
        let (expiry, escrowed) = (carry.expiry, carry.escrowed_spot());
        let spot: Vec<_> = priced.iter().map(|option| option.delta * expiry.forward / escrowed).collect();
        let mut slopes = Self {
            vol: priced.iter().map(|option| option.vega).collect(),
            borrow: priced.iter().map(|option| -option.delta * expiry.forward).collect(),
            rate: priced.iter().map(|option| expiry.tau * (option.delta * expiry.forward - option.price)).collect(),
            ..Self::default()
        };
        for dividend in &carry.dividends {
            let present = (-carry.growth() * dividend.time).exp();
            for (index, by_spot) in spot.iter().enumerate() {
                slopes.add_dividend(carry, index, (dividend, present), -by_spot, 0.0);
            }
        }
        Self { spot, ..slopes }
    }

    /// Adds an option's slopes in a dividend, from its slope in what that is worth today and in the moment of choice.
    fn add_dividend(
        &mut self,
        carry: &Carry,
        option: usize,
        (dividend, present): (&Dividend, f64),
        by_worth: f64,
        by_delay: f64,
    ) {
        let by_log_worth = dividend.amount * present * by_worth;
        self.amounts.push(present * by_worth);
        self.times.push(by_delay - carry.growth() * by_log_worth);
        self.rate[option] -= dividend.time * by_log_worth;
        self.borrow[option] += dividend.time / carry.expiry.tau * by_log_worth;
    }
}

/// A moment at which the holder chooses between exercise and waiting.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub step: usize,
    /// Whether it is the last chance before a dividend.
    pub is_cum: bool,
    /// Whether the value has a kink where exercise begins, which may lie between nodes.
    pub is_kinked: bool,
}

/// Expectations over the moment of exercise, with an entry for each option. Shares and cash are those that exercise
/// exchanges, grown to the expiry, and times are fractions of the time to expiry.
pub(super) struct Stops {
    shares: Vec<f32>,
    share_times: Vec<f32>,
    cash_times: Vec<f32>,
    /// The slope of the value in the deviation.
    vega: Vec<f32>,
    dividends: Vec<AtDividend>,
}

#[derive(Clone)]
struct AtDividend {
    /// The share of it that exercise before the ex-date takes, and the same weighted by the time of exercise.
    taken: Vec<f32>,
    taken_times: Vec<f32>,
    /// What is exchanged at its own moment.
    shares: Vec<f32>,
    cash: Vec<f32>,
    /// What it would be worth to choose later, for each unit of time.
    waiting: Vec<f32>,
}

impl Stops {
    pub fn new(options: usize, dividends: usize) -> Self {
        let column = || vec![0.0; options.next_multiple_of(MAX_LANES)];
        let at = |_| AtDividend {
            taken: column(),
            taken_times: column(),
            shares: column(),
            cash: column(),
            waiting: column(),
        };
        let dividends = (0..dividends).map(at).collect();
        Self { shares: column(), share_times: column(), cash_times: column(), vega: column(), dividends }
    }

    pub fn slopes(&self, carry: &Carry, options: &[(Contract, f64)]) -> Slopes {
        let (expiry, escrowed, borrow) = (carry.expiry, carry.escrowed_spot(), carry.borrow);
        let (discount, root) = (expiry.discount(), expiry.tau.sqrt());
        let share = discount * expiry.forward;
        let column = |values: &[f32], factor: &dyn Fn(Contract) -> f64| {
            options.iter().zip(values).map(|(option, &value)| factor(option.0) * f64::from(value)).collect()
        };
        let mut slopes = Slopes {
            vol: column(&self.vega, &|contract| discount * root * contract.strike),
            spot: column(&self.shares, &|contract| contract.sign() * share / escrowed),
            borrow: column(&self.share_times, &|contract| -contract.sign() * share),
            rate: column(&self.cash_times, &|contract| contract.sign() * discount * expiry.tau * contract.strike),
            amounts: Vec::with_capacity(options.len() * self.dividends.len()),
            times: Vec::with_capacity(options.len() * self.dividends.len()),
        };
        let mut kept = carry.spot;
        for (dividend, at) in carry.dividends.iter().zip(&self.dividends) {
            let (present, left) = ((-carry.growth() * dividend.time).exp(), share / escrowed);
            for (index, (contract, _)) in options.iter().enumerate() {
                let [taken, taken_time, shares, cash, waiting] =
                    [&at.taken, &at.taken_times, &at.shares, &at.cash, &at.waiting]
                        .map(|column| f64::from(column[index]));
                let (sign, strike) = (contract.sign(), discount * contract.strike);
                let by_delay = sign * (expiry.rate * strike * cash - borrow * kept * left * shares)
                    + strike * waiting / expiry.tau;
                slopes.add_dividend(
                    carry,
                    index,
                    (dividend, present),
                    sign * left * taken - slopes.spot[index],
                    by_delay,
                );
                slopes.borrow[index] -= sign * dividend.amount * present * left * taken_time;
            }
            kept -= dividend.amount * present;
        }
        slopes
    }
}

/// The choices of one backward pass, from the expiry to today.
pub(super) struct Trace<S: Simd> {
    is_wanted: bool,
    /// With the slope in the level of what exercise pays, and the number of nodes.
    choices: Vec<(Choice, S::f32s, usize)>,
    /// For each node of a smooth choice, whether to exercise, and how many of these entries are in use.
    exercised: Vec<S::mask32s>,
    used: usize,
    /// For each node of a kinked one, what exercise gains.
    gains: Vec<S::f32s>,
}

impl<S: Simd> Trace<S> {
    #[inline(always)]
    pub fn new(simd: S, is_wanted: bool, (steps, dividends): (usize, usize), nodes: usize) -> Self {
        let (steps, kinks) = if is_wanted { (steps + dividends, 1 + dividends) } else { (0, 0) };
        let (exercised, gains) =
            (vec![S::mask32s::splat(simd, false); steps * nodes], Vec::with_capacity(kinks * nodes));
        Self { is_wanted, choices: Vec::with_capacity(steps), exercised, used: 0, gains }
    }

    /// Keeps a smooth choice at the lattice's `count` middle nodes, for the caller to mark. None if no trace is wanted.
    #[inline(always)]
    pub fn room(&mut self, choice: Choice, slope: S::f32s, count: usize) -> Option<&mut [S::mask32s]> {
        if !self.is_wanted {
            return None;
        }
        self.choices.push((choice, slope, count));
        self.used += count;
        Some(&mut self.exercised[self.used - count..self.used])
    }

    /// Keeps a choice between a payoff and `worth`, which is that of the lattice's middle nodes.
    #[inline(always)]
    pub fn record(
        &mut self,
        choice: Choice,
        (slope, offset): (S::f32s, S::f32s),
        levels: &[S::f32s],
        worth: &[S::f32s],
    ) {
        let nodes = levels[(levels.len() - worth.len()) / 2..].iter().zip(worth);
        if self.is_wanted && choice.is_kinked {
            self.choices.push((choice, slope, worth.len()));
            for (level, &worth) in nodes {
                self.gains.push(level.mul_add(slope, offset) - worth);
            }
        } else if let Some(exercised) = self.room(choice, slope, worth.len()) {
            for (exercised, (level, &worth)) in exercised.iter_mut().zip(nodes) {
                *exercised = level.mul_add(slope, offset).simd_ge(worth);
            }
        }
    }

    /// Follows the chance of being unexercised forward from today, and fills `stops` from the option `first` on.
    #[inline(always)]
    pub fn follow(
        &mut self,
        lattice: &Lattice,
        (levels, drifts): (&[S::f32s], &[S::f32s]),
        (deviation, in_shares): (S::f32s, S::mask32s),
        (compounding, paid_out): (&[f32], &[f32]),
        stops: &mut Stops,
        first: usize,
    ) {
        let (nodes, zero) = (levels.len(), S::f32s::splat(deviation.token(), 0.0));
        let mut alive = vec![zero; nodes];
        alive[nodes / 2] = zero + 1.0;
        let [mut shares, mut share_times, mut cash_times, mut vega, mut taken, mut taken_times] = [zero; 6];
        let mut exchanged_now = (zero, zero, zero);
        while let Some((choice, slope, count)) = self.choices.pop() {
            let (moment, skipped) = (lattice.moments[choice.step], (nodes - count) / 2);
            let (alive, levels) = (&mut alive[skipped..skipped + count], &levels[skipped..skipped + count]);
            let (mut sums, mut kink) = ([zero; 3], zero);
            if choice.is_kinked {
                let gains = &self.gains[self.gains.len() - count..];
                for node in 0..count {
                    let rise =
                        ((gains[(node + 1).min(count - 1)] - gains[node.saturating_sub(1)]).abs() * 0.5).max(1e-20);
                    kink = (rise - gains[node].abs()).max(0.0).mul_add(alive[node], kink);
                    let exercised = alive[node] * (gains[node] / rise + 0.5).max(0.0).min(1.0);
                    stop::<S>(&mut alive[node], exercised, levels[node], &mut sums);
                }
                self.gains.truncate(self.gains.len() - count);
            } else {
                self.used -= count;
                let choices = &self.exercised[self.used..];
                for ((alive, &level), is_exercised) in alive.iter_mut().zip(levels).zip(choices) {
                    stop::<S>(alive, is_exercised.select(*alive, zero), level, &mut sums);
                }
            }

            let [mass, level_mass, node_mass] = sums;
            let motion = (level_mass * (count / 2 + 1) as f32 - node_mass) * lattice.spacing;
            vega = slope.mul_add(motion - level_mass * deviation * moment.time, vega);
            let level_mass = level_mass * drifts[choice.step];
            let (cash, share) = (in_shares.select(level_mass, mass), in_shares.select(mass, level_mass));
            taken = cash.mul_add(paid_out[choice.step], taken);
            taken_times = cash.mul_add(paid_out[choice.step] * moment.time, taken_times);
            let (cash, share) = (cash * compounding[choice.step], share * paid_out[choice.step]);
            shares += share;
            share_times = share.mul_add(moment.time, share_times);
            cash_times = cash.mul_add(moment.time, cash_times);

            let going_ex = &mut stops.dividends[moment.dividends.0..moment.dividends.1];
            if choice.is_cum {
                exchanged_now = (share, cash, kink * (0.5 / (lattice.spacing * lattice.spacing)));
                for at in going_ex {
                    store::<S>(taken, &mut at.taken, first);
                    store::<S>(taken_times, &mut at.taken_times, first);
                }
                continue;
            }
            for at in going_ex {
                store::<S>(exchanged_now.0 + share, &mut at.shares, first);
                store::<S>(exchanged_now.1 + cash, &mut at.cash, first);
                store::<S>(exchanged_now.2, &mut at.waiting, first);
            }
            let (mut rise, mut here) = (alive[0], alive[0]);
            let alive = Cell::from_mut(alive).as_slice_of_cells();
            for (node, above) in alive.iter().zip(&alive[1..]) {
                let above = above.get();
                node.set(((above - here) - rise).mul_add(moment.chance, here));
                (rise, here) = (above - here, above);
            }
        }
        store::<S>(shares, &mut stops.shares, first);
        store::<S>(share_times, &mut stops.share_times, first);
        store::<S>(cash_times, &mut stops.cash_times, first);
        store::<S>(vega, &mut stops.vega, first);
    }
}

/// Takes what is exercised at a node, and sums it: plainly, by its level, and by its level and its distance from the top.
#[inline(always)]
fn stop<S: Simd>(alive: &mut S::f32s, exercised: S::f32s, level: S::f32s, sums: &mut [S::f32s; 3]) {
    *alive -= exercised;
    sums[0] += exercised;
    sums[1] += exercised * level; // A fused product would lengthen the chain from node to node.
    sums[2] += sums[1];
}

#[cfg(test)]
mod tests {
    use crate::pricing::american::EarlyExercise;
    use crate::pricing::{Carry, Contract, Dividend};
    use crate::simd::Level;

    /// From a vol, spot, total borrow, rate, and the second dividend's amount and time.
    fn market([vol, spot, borrow, rate, amount, time]: [f64; 6]) -> (Carry, Vec<(Contract, f64)>) {
        let dividends = vec![Dividend { time: 0.2, amount: 1.0 }, Dividend { time, amount }];
        let both = |strike| [true, false].map(|is_call| (Contract { strike, is_call }, vol));
        let options = [70.0, 90.0, 100.0, 125.0].into_iter().flat_map(both).collect();
        (Carry::with_borrow(0.8, rate, spot, dividends, borrow / 0.8), options)
    }

    #[test]
    fn the_slopes_are_those_of_the_prices() {
        let prices = |terms| {
            let (carry, options) = market(terms);
            EarlyExercise::new(&carry, 1000, Level::new()).prices(&carry, &options)
        };
        for terms in [[0.25, 100.0, 0.0, 0.06, 3.0, 0.6], [0.9, 100.0, 0.2, 0.03, 6.0, 0.5]] {
            let (carry, options) = market(terms);
            let (_, slopes) = EarlyExercise::new(&carry, 200, Level::new()).premiums_and_slopes(&carry, &options);
            let (amounts, times) = (&slopes.amounts[options.len()..], &slopes.times[options.len()..]);
            let found = [&slopes.vol[..], &slopes.spot, &slopes.borrow, &slopes.rate, amounts, times];
            for (term, step) in [0.005, 0.3, 0.003, 0.003, 0.1, 0.02].into_iter().enumerate() {
                let [down, up] = [-step, step].map(|moved| {
                    let mut terms = terms;
                    terms[term] += moved;
                    prices(terms)
                });
                let expected: Vec<_> = down.iter().zip(&up).map(|(down, up)| (up - down) / (2.0 * step)).collect();
                // The slope in the date also counts what would be exercised in that step anyway.
                let largest = expected.iter().fold(0.0, |most: f64, slope| most.max(slope.abs()));
                for (found, expected) in found[term].iter().zip(&expected) {
                    assert!(
                        (found - expected).abs() < if term == 5 { 0.2 } else { 0.06 } * largest,
                        "term {term}: {found} for {expected}"
                    );
                }
            }
        }
    }
}
