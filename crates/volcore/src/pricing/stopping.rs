//! When a lattice's options are exercised, and from that the slopes of their prices in every part of the carry.
//!
//! The holder's policy is the best one, so a small change in it changes no price (the envelope theorem). With the policy
//! held still a price is linear in the spot and the dividends, and one pass forward through the lattice gives all slopes.

use super::smile::Priced;
use super::{Carry, Contract, Dividend, Lattice};
use crate::simd::{Floats, MAX_LANES};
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

/// Expectations over the moment of exercise, for one block of options. Shares and cash are those that exercise
/// exchanges, grown to the expiry, and times are fractions of the time to expiry.
struct Stop {
    shares: Column,
    share_times: Column,
    cash_times: Column,
    /// The slope of the value in the deviation.
    vega: Column,
    dividends: Vec<AtDividend>,
}

/// An entry for each option of a block. Only a last block is narrower.
type Column = [f32; MAX_LANES];

#[inline(always)]
fn column<S: Simd, V: Floats<S>>(vector: V) -> Column {
    let mut column = Column::default();
    vector.store_slice(&mut column[..V::LEN]);
    column
}

#[derive(Clone, Default)]
struct AtDividend {
    /// The share of it that exercise before the ex-date takes, and the same weighted by the time of exercise.
    taken: Column,
    taken_times: Column,
    /// What is exchanged at its own moment.
    shares: Column,
    cash: Column,
    /// What it would be worth to choose later, for each unit of time.
    waiting: Column,
}

/// When options are exercised, block by block.
#[derive(Default)]
pub(super) struct Stops(Vec<Stop>);

impl Stops {
    pub fn slopes(&self, carry: &Carry, options: &[(Contract, f64)]) -> Slopes {
        let (expiry, escrowed, borrow) = (carry.expiry, carry.escrowed_spot(), carry.borrow);
        let (discount, root) = (expiry.discount(), expiry.tau.sqrt());
        let share = discount * expiry.forward;
        let mut slopes = Slopes {
            vol: self.scaled(options, |stop| &stop.vega, |contract| discount * root * contract.strike),
            spot: self.scaled(options, |stop| &stop.shares, |contract| contract.sign() * share / escrowed),
            borrow: self.scaled(options, |stop| &stop.share_times, |contract| -contract.sign() * share),
            rate: self.scaled(
                options,
                |stop| &stop.cash_times,
                |contract| contract.sign() * discount * expiry.tau * contract.strike,
            ),
            amounts: Vec::with_capacity(options.len() * carry.dividends.len()),
            times: Vec::with_capacity(options.len() * carry.dividends.len()),
        };
        let mut kept = carry.spot;
        for (number, dividend) in carry.dividends.iter().enumerate() {
            let (present, left) = ((-carry.growth() * dividend.time).exp(), share / escrowed);
            for (index, (contract, _)) in options.iter().enumerate() {
                let at = &self.0[index / MAX_LANES].dividends[number];
                let [taken, taken_time, shares, cash, waiting] =
                    [&at.taken, &at.taken_times, &at.shares, &at.cash, &at.waiting]
                        .map(|column| f64::from(column[index % MAX_LANES]));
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

    /// Each option's entry in a column, times its own factor.
    fn scaled(
        &self,
        options: &[(Contract, f64)],
        column: impl Fn(&Stop) -> &Column,
        factor: impl Fn(Contract) -> f64,
    ) -> Vec<f64> {
        let mut scaled = Vec::with_capacity(options.len());
        for (stop, options) in self.0.iter().zip(options.chunks(MAX_LANES)) {
            scaled.extend(options.iter().zip(column(stop)).map(|(option, &value)| factor(option.0) * f64::from(value)));
        }
        scaled
    }
}

/// The choices of one backward pass, from the expiry to today.
pub(super) struct Trace<S: Simd, V: Floats<S>> {
    is_wanted: bool,
    /// With the slope in the level of what exercise pays, and the number of nodes.
    choices: Vec<(Choice, V, usize)>,
    /// For each node of a smooth choice, whether to exercise.
    exercised: Vec<V::Mask>,
    /// For each node of a kinked one, what exercise gains.
    gains: Vec<V>,
}

impl<S: Simd, V: Floats<S>> Trace<S, V> {
    #[inline(always)]
    pub fn new(is_wanted: bool, (steps, dividends): (usize, usize), nodes: usize) -> Self {
        let (steps, kinks) = if is_wanted { (steps + dividends, 1 + dividends) } else { (0, 0) };
        let (exercised, gains) = (Vec::with_capacity(steps * nodes), Vec::with_capacity(kinks * nodes));
        Self { is_wanted, choices: Vec::with_capacity(steps), exercised, gains }
    }

    /// Keeps a smooth choice at the lattice's `count` middle nodes, for the caller to mark. None if no trace is wanted.
    #[inline(always)]
    pub fn room(&mut self, choice: Choice, slope: V, count: usize) -> Option<&mut [V::Mask]> {
        if !self.is_wanted {
            return None;
        }
        self.choices.push((choice, slope, count));
        let start = self.exercised.len();
        self.exercised.resize(start + count, V::Mask::splat(slope.token(), false));
        Some(&mut self.exercised[start..])
    }

    /// Keeps a choice between a payoff and `worth`, which is that of the lattice's middle nodes.
    #[inline(always)]
    pub fn record(&mut self, choice: Choice, (slope, offset): (V, V), levels: &[V], worth: &[V]) {
        let nodes = levels[(levels.len() - worth.len()) / 2..].iter().zip(worth);
        if self.is_wanted && choice.is_kinked {
            self.choices.push((choice, slope, worth.len()));
            let start = self.gains.len();
            self.gains.extend_from_slice(worth);
            for (gain, (level, &worth)) in self.gains[start..].iter_mut().zip(nodes) {
                *gain = level.mul_add(slope, offset) - worth;
            }
        } else if let Some(exercised) = self.room(choice, slope, worth.len()) {
            for (exercised, (level, &worth)) in exercised.iter_mut().zip(nodes) {
                *exercised = level.mul_add(slope, offset).simd_ge(worth);
            }
        }
    }

    /// Follows the chance of being unexercised forward from today, and adds the block to `stops`.
    #[inline(always)]
    pub fn follow(
        &mut self,
        lattice: &Lattice,
        (levels, drifts): (&[V], &[V]),
        (deviation, in_shares): (V, V::Mask),
        (compounding, paid_out): (&[f32], &[f32]),
        stops: &mut Stops,
    ) {
        let (nodes, zero) = (levels.len(), V::splat(deviation.token(), 0.0));
        let dividends = lattice.moments[lattice.moments.len() - 1].dividends.1;
        let (mut alive, mut dividends) = (vec![zero; nodes], vec![AtDividend::default(); dividends]);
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
                    stop(&mut alive[node], exercised, levels[node], &mut sums);
                }
                self.gains.truncate(self.gains.len() - count);
            } else {
                let choices = &self.exercised[self.exercised.len() - count..];
                for ((alive, &level), is_exercised) in alive.iter_mut().zip(levels).zip(choices) {
                    stop(alive, is_exercised.select(*alive, zero), level, &mut sums);
                }
                self.exercised.truncate(self.exercised.len() - count);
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

            let going_ex = &mut dividends[moment.dividends.0..moment.dividends.1];
            if choice.is_cum {
                exchanged_now = (share, cash, kink * (0.5 / (lattice.spacing * lattice.spacing)));
                for at in going_ex {
                    at.taken = column(taken);
                    at.taken_times = column(taken_times);
                }
                continue;
            }
            for at in going_ex {
                at.shares = column(exchanged_now.0 + share);
                at.cash = column(exchanged_now.1 + cash);
                at.waiting = column(exchanged_now.2);
            }
            let (mut rise, mut here) = (alive[0], alive[0]);
            let alive = Cell::from_mut(alive).as_slice_of_cells();
            for (node, above) in alive.iter().zip(&alive[1..]) {
                let above = above.get();
                node.set(((above - here) - rise).mul_add(moment.chance, here));
                (rise, here) = (above - here, above);
            }
        }
        let [shares, share_times, cash_times, vega] = [shares, share_times, cash_times, vega].map(column);
        stops.0.push(Stop { shares, share_times, cash_times, vega, dividends });
    }
}

/// Takes what is exercised at a node, and sums it: plainly, by its level, and by its level and its distance from the top.
#[inline(always)]
fn stop<S: Simd, V: Floats<S>>(alive: &mut V, exercised: V, level: V, sums: &mut [V; 3]) {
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
