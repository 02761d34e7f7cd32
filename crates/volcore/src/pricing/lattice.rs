//! A trinomial lattice that values one option in each vector lane.
//!
//! Nodes are levels of the Brownian motion, not of the price, so options of any strike and vol share
//! the same probabilities. The European twin is valued on the same nodes, and only the gap between
//! the two is used, so most of the lattice's error cancels (Hull and White, 1988).

use super::stopping::{Choice, Stops, Trace};
use super::{Carry, Contract};
use crate::simd::{Floats, Level, math::exp};
use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use std::cell::Cell;

/// Standard deviations on each side of the centre.
const REACH: f64 = 5.5;

/// A share of a step.
const SLIVER: f64 = 0.05;

/// Beyond this deviation the nodes that are cut off would hold part of a call's value. It is then valued with the
/// share as numeraire, in which it pays little there, like a put.
const WIDE: f32 = 0.5;

/// Undiscounted values as fractions of the strike.
#[derive(Clone, Copy, Default)]
pub(super) struct Values {
    pub american: f64,
    pub european: f64,
    /// Whether to exercise today.
    pub is_due: bool,
}

/// The time grid of one expiry. It holds dividend dates but no amounts, so it serves a whole search for a forward.
pub struct Lattice {
    level: Level,
    /// From today to the expiry.
    pub(super) moments: Vec<Moment>,
    pub(super) spacing: f32,
    /// The probability of ending at each node.
    arrival: Vec<f32>,
}

#[derive(Clone, Copy)]
pub(super) struct Moment {
    /// As a fraction of the time to expiry.
    pub time: f32,
    /// The probability of a move up, and of one down, on the way to the next moment.
    pub chance: f32,
    /// The first dividend that has not gone ex before this moment, and the first that goes ex after it.
    pub dividends: (usize, usize),
}

impl Lattice {
    /// Each stretch between dividends is divided evenly, so that every ex-date is a moment of the grid.
    pub fn new(carry: &Carry, steps: usize, level: Level) -> Self {
        // An ex-date a sliver of a step before the expiry is put on it, as two kinks so near would blur each other.
        let date = |time: f64| match ((time / carry.expiry.tau * 1e5).round() / 1e5).max(0.0) {
            date if (1.0 - date) * (steps as f64) < SLIVER => 1.0,
            date => date,
        };
        let dates: Vec<f64> = carry.dividends.iter().map(|dividend| date(dividend.time)).collect();
        let gone_by = |time: f64| dates.partition_point(|&date| date <= time);
        let at_edge = |time: f64, chance: f32| Moment {
            time: time as f32,
            chance,
            dividends: (dates.partition_point(|&date| date < time), gone_by(time)),
        };
        let (mut moments, mut start) = (Vec::with_capacity(steps + dates.len() + 1), 0.0);
        for &end in dates.iter().chain(&[1.0]) {
            if end <= start {
                continue;
            }
            let count = ((end - start) * steps as f64).ceil();
            let (length, next) = ((end - start) / count, gone_by(start));
            // With the longest step at 1/6, the lattice has the normal distribution's fourth moment too.
            let chance = (length * steps as f64 / 6.0) as f32;
            moments.push(at_edge(start, chance));
            let times = (1..count as i32).map(|step| (start + f64::from(step) * length) as f32);
            moments.extend(times.map(|time| Moment { time, chance, dividends: (next, next) }));
            start = end;
        }
        moments.push(at_edge(1.0, 0.0));

        let spacing = (3.0 / steps as f64).sqrt();
        let nodes = 2 * (REACH / spacing).ceil() as usize + 1;
        let arrival = dispatch!(level, simd => arrival(simd, &moments, nodes));
        Self { level, moments, spacing: spacing as f32, arrival }
    }

    /// Values each contract at its own vol.
    pub(super) fn values(&self, carry: &Carry, options: &[(Contract, f64)]) -> Vec<Values> {
        dispatch!(self.level, simd => in_blocks(simd, self, carry, options, None))
    }

    /// The same values, and when each contract is exercised.
    pub(super) fn values_and_stops(&self, carry: &Carry, options: &[(Contract, f64)]) -> (Vec<Values>, Stops) {
        let mut stops = Stops::default();
        (dispatch!(self.level, simd => in_blocks(simd, self, carry, options, Some(&mut stops))), stops)
    }
}

/// The probability of ending at each node. The outermost two absorb what reaches them.
///
/// Each lane holds a run of nodes, one in each vector, so that neighbours are whole vectors.
#[simd]
fn arrival<S: Simd>(simd: S, moments: &[Moment], nodes: usize) -> Vec<f32> {
    let (run, zero) = (nodes.div_ceil(S::f32s::LEN), S::f32s::splat(simd, 0.0));
    let is_inside = |node: usize| f32::from(0 < node && node + 1 < nodes);
    let (mut chances, mut insides) = (vec![zero; run], vec![zero; run]);
    for (place, inside) in insides.iter_mut().enumerate() {
        *inside = S::f32s::from_fn(simd, |lane| is_inside(lane * run + place));
    }
    chances[nodes / 2 % run][nodes / 2 / run] = 1.0;
    for moment in moments {
        let step = |[below, here, above]: [S::f32s; 3], inside: S::f32s| {
            here.mul_add(-2.0, below + above).mul_add(inside * moment.chance, here)
        };
        let (mut below, mut here) = (chances[run - 1].shift_elements_right::<1>(0.0), chances[0]);
        let beyond = here.shift_elements_left::<1>(0.0);
        for place in 0..run - 1 {
            let above = chances[place + 1];
            chances[place] = step([below, here, above], insides[place]);
            (below, here) = (here, above);
        }
        chances[run - 1] = step([below, here, beyond], insides[run - 1]);
    }
    let mut in_order = Vec::with_capacity(run * S::f32s::LEN);
    for lane in 0..S::f32s::LEN {
        in_order.extend(chances.iter().map(|vector| vector[lane]));
    }
    in_order.truncate(nodes);
    in_order
}

/// Options that fill more than a register go sixteen at a time, as several registers' arithmetic then overlaps.
#[inline(always)]
fn in_blocks<S: Simd>(
    simd: S,
    lattice: &Lattice,
    carry: &Carry,
    options: &[(Contract, f64)],
    stops: Option<&mut Stops>,
) -> Vec<Values> {
    if options.len() <= S::f32s::LEN {
        induct::<S, S::f32s>(simd, lattice, carry, options, stops)
    } else {
        induct::<S, f32x16<S>>(simd, lattice, carry, options, stops)
    }
}

#[simd]
fn induct<S: Simd, V: Floats<S>>(
    simd: S,
    lattice: &Lattice,
    carry: &Carry,
    options: &[(Contract, f64)],
    mut stops: Option<&mut Stops>,
) -> Vec<Values> {
    let Carry { expiry, dividends, .. } = carry;
    let (interest, payout) = ((expiry.rate * expiry.tau) as f32, (carry.borrow * expiry.tau) as f32);
    // What the dividends from each one on are worth at the expiry.
    let mut to_come = vec![0.0; dividends.len() + 1];
    for (index, dividend) in dividends.iter().enumerate().rev() {
        to_come[index] =
            to_come[index + 1] + (dividend.amount * (carry.growth() * (expiry.tau - dividend.time)).exp()) as f32;
    }
    let (compounding, paid_out) = (growth(simd, lattice, interest), growth(simd, lattice, payout));
    let (nodes, zero) = (lattice.arrival.len(), V::splat(simd, 0.0));
    let mut room = vec![zero; 2 * nodes + lattice.moments.len()];
    let (levels, room) = room.split_at_mut(nodes);
    let (worth, drifts) = room.split_at_mut(nodes);
    let mut results = Vec::with_capacity(options.len());
    let mut trace = Trace::new(stops.is_some(), (lattice.moments.len(), dividends.len()), nodes);

    for options in options.chunks(V::LEN) {
        let (mut sign, mut per_strike, mut deviation) = (zero, zero, zero);
        for (lane, (contract, vol)) in options.iter().enumerate() {
            sign[lane] = contract.sign() as f32;
            per_strike[lane] = (contract.sign() / contract.strike) as f32;
            deviation[lane] = (vol * expiry.tau.sqrt()) as f32;
        }
        for (node, level) in levels.iter_mut().enumerate() {
            *level = exp(deviation * ((node as f32 - (nodes / 2) as f32) * lattice.spacing));
        }
        for (drift, moment) in drifts.iter_mut().zip(&lattice.moments) {
            *drift = exp(deviation * deviation * (-0.5 * moment.time));
        }
        worth.fill(zero);
        let (mut european, mut payoff, in_shares) = (zero, zero, (sign * deviation).simd_gt(WIDE));
        for (step, moment) in lattice.moments.iter().enumerate().rev() {
            // Exercise pays `slope * level + offset`, grown to the expiry.
            let drift = drifts[step];
            let share = per_strike * (expiry.forward as f32 * paid_out[step]);
            let terms = (share, drift, in_shares);
            let cash = sign * -compounding[step];
            let cum = exchange(per_strike.mul_add(to_come[moment.dividends.0] * paid_out[step], cash), terms);
            let ex = exchange(per_strike.mul_add(to_come[moment.dividends.1] * paid_out[step], cash), terms);
            let choice = |is_cum: bool, is_kinked: bool| Choice { step, is_cum, is_kinked };
            if step + 1 == lattice.moments.len() {
                trace.record(choice(false, true), ex, levels, worth);
                take_larger(worth, levels, ex);
                for (&value, &arrival) in worth.iter().zip(&lattice.arrival) {
                    european = value.mul_add(arrival, european);
                }
                if moment.dividends.0 < moment.dividends.1 {
                    trace.record(choice(true, true), cum, levels, worth);
                    worth.fill(zero);
                    take_larger(worth, levels, (cum.0.max(ex.0), cum.1.max(ex.1)));
                }
                continue;
            }
            // Nodes that today can hardly reach are left alone, but for the two that `take_larger` reads.
            let reach = step.min((REACH as f32 / lattice.spacing * moment.time.sqrt()) as usize);
            let skipped = (nodes / 2).saturating_sub(reach + 2);
            let (reached, reached_levels) = (&mut worth[skipped..nodes - skipped], &levels[skipped..]);
            match trace.room(choice(false, false), ex.0, reached.len()) {
                Some(exercised) => {
                    let nodes = reached_levels[1..].iter().zip(&mut exercised[1..]);
                    step_back(reached, nodes, moment.chance, ex, |slot, mask| *slot = mask);
                }
                None => {
                    let nodes = reached_levels[1..].iter().map(|level| (level, ()));
                    step_back(reached, nodes, moment.chance, ex, |(), _| ());
                }
            }
            if moment.dividends.0 < moment.dividends.1 {
                trace.record(choice(true, step > 0), cum, levels, reached);
            }
            if moment.dividends.0 < moment.dividends.1 && step > 0 {
                take_larger(reached, reached_levels, cum);
            } else if step == 0 {
                payoff = cum.0 + cum.1;
            }
        }
        if let Some(stops) = stops.as_deref_mut() {
            trace.follow(lattice, (levels, drifts), (deviation, in_shares), (&compounding, &paid_out), stops);
        }
        let american = worth[nodes / 2].max(payoff);
        results.extend((0..options.len()).map(|lane| Values {
            american: american[lane].into(),
            european: european[lane].into(),
            is_due: american[lane] == payoff[lane],
        }));
    }
    results
}

/// What exercise pays, as a slope and an offset in the level. The numeraire's part is the offset.
#[inline(always)]
fn exchange<S: Simd, V: Floats<S>>(cash: V, (share, drift, in_shares): (V, V, V::Mask)) -> (V, V) {
    (in_shares.select(cash, share) * drift, in_shares.select(share, cash))
}

/// For each moment, what one grows to by the expiry, at a rate that adds up to `total` from today.
#[inline(always)]
fn growth<S: Simd>(simd: S, lattice: &Lattice, total: f32) -> Vec<f32> {
    let length = lattice.moments.len().next_multiple_of(S::f32s::LEN);
    let mut factors = Vec::with_capacity(length);
    factors.extend(lattice.moments.iter().map(|moment| total * (1.0 - moment.time)));
    factors.resize(length, 0.0);
    for chunk in factors.chunks_exact_mut(S::f32s::LEN) {
        exp(S::f32s::from_slice(simd, chunk)).store_slice(chunk);
    }
    factors
}

/// Takes all but the outermost nodes one moment back. `nodes` has each one's level, and what `note` needs to keep
/// whether it is exercised.
#[inline(always)]
fn step_back<'a, S: Simd, V: Floats<S>, Slot>(
    worth: &mut [V],
    nodes: impl Iterator<Item = (&'a V, Slot)>,
    chance: f32,
    (slope, offset): (V, V),
    note: impl Fn(Slot, V::Mask),
) {
    let (mut rise, mut here) = (worth[1] - worth[0], worth[1]);
    let worth = Cell::from_mut(worth).as_slice_of_cells();
    for ((node, above), (level, slot)) in worth[1..].iter().zip(&worth[2..]).zip(nodes) {
        let above = above.get();
        let (held, payoff) = (((above - here) - rise).mul_add(chance, here), level.mul_add(slope, offset));
        note(slot, payoff.simd_ge(held));
        node.set(held.max(payoff));
        (rise, here) = (above - here, above);
    }
}

/// The larger of holding and exercising, where that makes a kink. A kink between nodes costs a sum
/// over nodes an error that swings with its position; this adds the Euler-Maclaurin term that cancels it.
#[inline(always)]
fn take_larger<S: Simd, V: Floats<S>>(worth: &mut [V], levels: &[V], (slope, offset): (V, V)) {
    let gain = |node: usize, worth: &[V]| levels[node].mul_add(slope, offset) - worth[node];
    let (mut below, mut here) = (gain(0, worth), gain(0, worth));
    for node in 0..worth.len() {
        let above = gain((node + 1).min(worth.len() - 1), worth);
        let (crosses, mut gained) = ((here * above).min(here * below).simd_le(0.0), here.max(0.0));
        if crosses.any_true() {
            let rise = ((above - below).abs() * 0.5).max(1e-20);
            let nearness = (-here.abs() / rise + 1.0).max(0.0);
            let correction = rise * nearness * (nearness * nearness * (1.0 / 6.0) - 1.0 / 12.0);
            gained = crosses.select(gained + correction, gained);
        }
        worth[node] += gained;
        (below, here) = (here, above);
    }
}
