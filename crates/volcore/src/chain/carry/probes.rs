//! The few quotes of each expiry against which a carry curve is weighed.

use crate::chain::Slice;
use crate::pricing::{Carry, Contract, smile};
use crate::robust;
use crate::simd::Level;
use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;

/// Where pairs are sought, in standard deviations from the money. The near ones fix the forward. The far ones are
/// mostly exercise value, and so tell a stale spot, a dividend, a borrow fee and the rate apart.
const PAIR_PLACES: [f64; 8] = [0.0, 0.0, -0.5, 0.5, -1.2, 1.2, -2.4, 2.4];
/// Without pairs: close on both sides of the money, where puts meet calls, and far out, where time value ends.
const SMILE_PLACES: [f64; 14] = [0.0, 0.0, -0.3, 0.3, -0.6, 0.6, -0.9, 0.9, -1.3, 1.3, -1.8, -2.4, -3.2, -4.5];
/// The terms of the polynomial that stands for a smile.
pub const SMILE_TERMS: usize = 5;
/// How far a smile strays from that polynomial near the money, as a share of the straddle's price.
const SMILE_ERROR: f64 = 2e-3;
/// The half spread, as a share of the price, of a quote that has only a mid.
const USUAL_HALF_SPREAD: f64 = 4e-3;
/// How far the market's financing may lie from the rate that is given. It tilts call minus put across strikes.
const RATE_ERROR: f64 = 1.5e-3;
/// The lattice's error, and the escrowed model's, as a share of what early exercise could gain.
const PREMIUM_ERROR: f64 = 5e-4;

/// What an expiry's own quotes can say of its forward.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    /// The call and the put of one strike have one vol.
    Pairs,
    /// Vols lie on one smooth curve.
    Smile,
    /// The file states it, and there are no pairs to say otherwise.
    Stated,
    Nothing,
}

#[derive(Clone, Copy)]
pub struct Probe {
    pub contract: Contract,
    pub mid: f64,
    pub half_spread: f64,
    /// How far the mid may lie from the model's price under the true carry.
    pub noise: f64,
}

/// One expiry, as the estimator sees it.
pub struct Term {
    pub tau: f64,
    /// NaN if it is to be implied.
    pub rate: f64,
    pub stated_forward: f64,
    pub american: bool,
    pub evidence: Evidence,
    /// With `Evidence::Pairs`, each call is followed by its put.
    pub probes: Vec<Probe>,
    /// A first guess at the forward. NaN if there is nothing to go by.
    pub forward: f64,
    /// A rough standard deviation of the logarithm of the underlying at the expiry.
    pub deviation: f64,
}

impl Term {
    /// `spot` is NaN for an option on a future. `expected` is the forward that the spot and the listed dividends give.
    /// Pairs that cannot be on an underlying near `reference` are left out, unless that is NaN.
    pub fn new(slice: &Slice, spot: f64, reference: f64, expected: f64, american: bool, level: Level) -> Self {
        let Slice { tau, rate, stated_forward, .. } = *slice;
        let growth = if rate.is_nan() { 1.0 } else { (rate * tau).exp() };
        let (evidence, (probes, forward, deviation)) = match from_pairs(slice, growth, plausible(reference, tau), level)
        {
            Some(found) => (Evidence::Pairs, found),
            None if stated_forward > 0.0 => (Evidence::Stated, from_smile(slice, stated_forward)),
            None => (
                Evidence::Smile,
                from_smile(slice, unpaired_forward(slice, growth, expected, american).unwrap_or(expected)),
            ),
        };
        let is_thin = evidence == Evidence::Smile && (probes.len() < SMILE_TERMS + 3 || spot.is_nan());
        let evidence = if is_thin { Evidence::Nothing } else { evidence };
        let mut term = Self { tau, rate, stated_forward, american, evidence, probes, forward, deviation };
        term.set_noise(if american { term.exercise_gain(spot, growth) } else { 0.0 });
        term
    }

    /// Roughly what early exercise could gain, as a share of the strike, weighted by how hard the lattice finds it.
    fn exercise_gain(&self, spot: f64, growth: f64) -> f64 {
        let drift = if spot > 0.0 { (self.forward / spot).ln() } else { 0.0 };
        let gain = growth.ln().abs() + if spot > 0.0 { (growth.ln() - drift).abs() } else { 0.0 };
        // Where the carry outruns the vol, exercise is decided within the lattice's first steps.
        gain.min(1.0) * (1.0 + (drift.abs() / self.deviation).min(3.0))
    }

    fn set_noise(&mut self, exercise_gain: f64) {
        for probe in &mut self.probes {
            let (depth, premium) = (probe.contract.payoff(self.forward), exercise_gain * probe.contract.strike);
            let mut error = 2e-5 * self.forward + PREMIUM_ERROR * premium;
            if !self.rate.is_nan() {
                error += RATE_ERROR * self.tau * depth;
            }
            if self.evidence == Evidence::Smile {
                error += SMILE_ERROR * self.deviation * self.forward;
                // No twin vouches for an option in the money, where the lattice's error is largest.
                error += if depth > 0.0 { 10.0 * PREMIUM_ERROR * premium } else { 0.0 };
            }
            let half_spread = if probe.half_spread > 0.0 { probe.half_spread } else { USUAL_HALF_SPREAD * probe.mid };
            probe.noise = (0.25 * half_spread * half_spread + error * error).sqrt();
        }
    }

    /// The spot above which one of the calls, if American, would cost less than its exercise value.
    pub fn highest_spot(&self) -> f64 {
        let calls = self.probes.iter().filter(|probe| probe.contract.is_call);
        calls.map(|call| call.contract.strike + call.mid + call.half_spread).fold(f64::INFINITY, f64::min)
    }

    /// Likewise the spot below which one of the puts would.
    pub fn lowest_spot(&self) -> f64 {
        let puts = self.probes.iter().filter(|probe| !probe.contract.is_call);
        puts.map(|put| put.contract.strike - put.mid - put.half_spread).fold(0.0, f64::max)
    }

    /// A first vol for each probe. A pair takes that of its cheaper option.
    pub fn first_vols(&self, carry: &Carry, level: Level) -> Vec<f64> {
        let (expiry, spot) = (&carry.expiry, carry.spot);
        let distance = |index: usize| (self.probes[index].contract.strike - spot).abs();
        let nearest = (0..self.probes.len()).min_by(|&a, &b| distance(a).total_cmp(&distance(b))).unwrap_or(0);
        let usual = self.deviation / self.tau.sqrt();
        let source = |index: usize| {
            let own = self.probes[index];
            let probe = match self.evidence {
                Evidence::Pairs if self.probes[index ^ 1].mid < own.mid => self.probes[index ^ 1],
                Evidence::Pairs => own,
                // Alone, an option in the money may be all premium, so the nearest to the money speaks for it.
                _ if own.contract.payoff(spot) > 0.0 => self.probes[nearest],
                _ => own,
            };
            (probe.contract, probe.mid)
        };
        let quotes: Vec<_> = (0..self.probes.len()).map(source).collect();
        let vols = smile::implied_vols(expiry, &quotes, level).into_iter();
        vols.map(|vol| vol.map_or(usual, |vol| vol.clamp(0.2 * usual, 5.0 * usual))).collect()
    }
}

/// The bid of a quote whose price lies between that and its ask. It is zero if nobody bids.
#[inline(always)]
pub fn sound_bid(strike: f64, bid: f64, ask: f64) -> Option<f64> {
    let bid = if bid.is_nan() { 0.0 } else { bid };
    ((0.0 <= bid) & (bid <= ask) & (0.0 < ask) & (ask < f64::MAX) & (strike > 0.0)).then_some(bid)
}

#[inline(always)]
fn probe(slice: &Slice, index: usize) -> Option<Probe> {
    let ask = slice.asks[index];
    let bid = sound_bid(slice.strikes[index], slice.bids[index], ask)?;
    let (mid, half_spread) = (0.5 * (bid + ask), 0.5 * (ask - bid));
    Some(Probe { contract: slice.contract(index), mid, half_spread, noise: half_spread })
}

fn has_bid(probe: &Probe) -> bool {
    probe.mid > probe.half_spread
}

/// The widest range of what a share delivered at the expiry may be worth today. Beyond it a pair is of another
/// deliverable, such as a contract that was adjusted for a split.
fn plausible(spot: f64, tau: f64) -> (f64, f64) {
    if spot > 0.0 { (0.6 * spot * (-1.2 * tau).exp(), 1.6 * spot * (0.1 * tau).exp()) } else { (f64::MIN, f64::MAX) }
}

/// The call and the put of the strike whose second quote is in this row.
fn pair(slice: &Slice, second: usize) -> Option<[Probe; 2]> {
    let (call, put) = if slice.is_call[second] { (second, second - 1) } else { (second - 1, second) };
    Some([probe(slice, call)?, probe(slice, put)?])
}

/// Each entry with the next. A loop over `windows` would not be vectorised.
#[inline(always)]
fn neighbours<T: Copy>(column: &[T]) -> impl Iterator<Item = [T; 2]> {
    column.iter().zip(column.get(1..).unwrap_or_default()).map(|(&first, &second)| [first, second])
}

/// For each row after the first: by how much the call's ask exceeds the put's, if it holds the second quote of a strike
/// that has both, and else NaN.
#[inline(always)]
fn ask_gaps(slice: &Slice) -> impl Iterator<Item = f64> {
    let contracts = neighbours(slice.strikes).zip(neighbours(slice.is_call));
    contracts.zip(neighbours(slice.bids).zip(neighbours(slice.asks))).map(|((strikes, is_call), (bids, asks))| {
        let by_right = |[first, second]: [f64; 2]| if is_call[0] { [first, second] } else { [second, first] };
        let (bids, asks) = (by_right(bids), by_right(asks));
        // The dearer option needs a bid. Of its twin it is enough to know that it is cheap.
        let by_price = |[call, put]: [f64; 2]| if asks[0] > asks[1] { [call, put] } else { [put, call] };
        let ([bid, cheaper_bid], [ask, cheaper_ask]) = (by_price(bids), by_price(asks));
        let is_sound = (0.0 < bid) & (bid <= ask) & (0.0 < cheaper_ask);
        let is_crossed = cheaper_bid > cheaper_ask;
        let is_pair = (strikes[0] == strikes[1]) & (is_call[0] != is_call[1]);
        if is_pair & is_sound & !is_crossed { asks[0] - asks[1] } else { f64::NAN }
    })
}

/// Each row that has such a gap, with its call and its put.
pub fn pairs(slice: &Slice) -> impl Iterator<Item = (usize, [Probe; 2])> {
    let rows = (1..).zip(ask_gaps(slice)).filter(|(_, gap)| !gap.is_nan());
    rows.filter_map(|(second, _)| Some((second, pair(slice, second)?)))
}

/// The rows of the pairs that put the share's worth within a range, and in how many of those the call is dearer.
#[simd]
fn pairs_within<S: Simd>(_simd: S, slice: &Slice, growth: f64, (lowest, highest): (f64, f64)) -> (Vec<usize>, usize) {
    let (mut rows, mut calls_dearer) = (vec![0; slice.asks.len()], 0);
    let discount = growth.recip().min(1.0);
    // `rows` first holds a flag at each pair's first row, as flags can be worked out in vectors.
    for ((fits, gap), strike) in rows.iter_mut().zip(ask_gaps(slice)).zip(slice.strikes) {
        *fits = usize::from((gap + strike > lowest) & (gap + discount * strike < highest));
        calls_dearer += *fits & usize::from(gap > 0.0);
    }
    let mut count = 0;
    for first in 0..rows.len() {
        let fits = rows[first];
        rows[count] = first + 1;
        count += fits;
    }
    rows.truncate(count);
    (rows, calls_dearer)
}

/// The probes, the forward that they give if they are European, and the deviation.
fn from_pairs(slice: &Slice, growth: f64, plausible: (f64, f64), level: Level) -> Option<(Vec<Probe>, f64, f64)> {
    let pair = |second: usize| pair(slice, second);
    let (pairs, calls_dearer) = dispatch!(level, simd => pairs_within(simd, slice, growth, plausible));
    // Calls cost more than puts below the forward, so counting them finds the money whatever a few pairs say.
    let near = &pairs[calls_dearer.saturating_sub(2)..pairs.len().min(calls_dearer + 2)];
    let near = || near.iter().filter_map(|&second| pair(second));
    let spread = |[call, put]: [Probe; 2]| call.half_spread + put.half_spread;
    let implied = |[call, put]: [Probe; 2]| {
        (
            call.contract.strike + growth * (call.mid - put.mid),
            1.0 / (spread([call, put]) + 1e-3 * (call.mid + put.mid)),
        )
    };
    let forward = robust::quantile(near().map(implied), 0.5);
    // A straddle at the money costs 0.8 standard deviations.
    let straddle = near().map(|[call, put]| call.mid + put.mid).reduce(f64::min).filter(|_| forward > 0.0)?;
    let deviation = (straddle / (0.8 * forward)).min(2.0);
    let width = |second: usize| pair(second).map_or(0.0, spread) / straddle;
    // Beside a vendor's vols and a known rate, the forward is all that is wanted.
    let count = if slice.vendor_vols.is_empty() || slice.rate.is_nan() { PAIR_PLACES.len() } else { 4 };
    let chosen = choose(slice, pairs, &PAIR_PLACES[..count], (forward, deviation), width);
    let mut probes = Vec::with_capacity(chosen.len());
    probes.extend(chosen.into_iter().filter_map(pair));
    Some((probes.into_flattened(), forward, deviation))
}

/// A rough forward from quotes without pairs: where the puts end and the calls begin, or else from the deepest option,
/// if its price moves one for one with the strike.
fn unpaired_forward(slice: &Slice, growth: f64, expected: f64, american: bool) -> Option<f64> {
    let sound: Vec<_> = (0..slice.asks.len()).filter_map(|index| probe(slice, index).filter(has_bid)).collect();
    let turns = || sound.windows(2).filter(|next| next[0].contract.is_call != next[1].contract.is_call);
    let forward = match (turns().next(), turns().count()) {
        (Some([put, call]), 1) if call.contract.is_call => {
            0.5 * (put.contract.strike + call.contract.strike) + growth * (call.mid - put.mid)
        }
        (None, _) if sound.len() > 2 => {
            let (last, is_call) = (sound.len() - 1, sound[0].contract.is_call);
            let (deepest, next) = if is_call { (sound[0], sound[2]) } else { (sound[last], sound[last - 2]) };
            let is_deep = deepest.mid - next.mid > 0.85 * (deepest.contract.strike - next.contract.strike).abs();
            let held = is_deep.then(|| deepest.contract.strike + deepest.contract.sign() * growth * deepest.mid)?;
            // An American put may sit on its exercise value, and then shows the spot.
            let exercised = (deepest.contract.strike - deepest.mid) * growth;
            if american && !is_call { expected.min(exercised).max(held) } else { held }
        }
        _ => return None,
    };
    (forward > 0.0).then_some(forward)
}

fn from_smile(slice: &Slice, forward: f64) -> (Vec<Probe>, f64, f64) {
    let sound = |index: usize| probe(slice, index).filter(has_bid);
    let indices: Vec<_> = (0..slice.asks.len()).filter(|&index| sound(index).is_some()).collect();
    let distance = |&index: &usize| (slice.strikes[index] - forward).abs();
    let nearest = indices.iter().min_by(|a, b| distance(a).total_cmp(&distance(b))).and_then(|&index| sound(index));
    let Some(nearest) = nearest.filter(|_| forward > 0.0) else { return (Vec::new(), forward, 0.1) };
    // Half a straddle, whichever side of the money the option is on.
    let half = nearest.mid - 0.5 * nearest.contract.sign() * (forward - nearest.contract.strike);
    let deviation = (half.abs() / (0.4 * forward)).clamp(1e-4, 2.0);
    // The far places lie where the options are in the money.
    let side = sound(indices[0]).map_or(1.0, |lowest| lowest.contract.sign());
    let width = |index: usize| sound(index).map_or(0.0, |probe| probe.half_spread) / (deviation * forward);
    let chosen = choose(slice, indices, &SMILE_PLACES.map(|place| side * place), (forward, deviation), width);
    (chosen.into_iter().filter_map(sound).collect(), forward, deviation)
}

/// For each place, the candidate that is nearest to it and tightest. Candidates are rows, in order of strike.
fn choose(
    slice: &Slice,
    mut candidates: Vec<usize>,
    places: &[f64],
    (forward, deviation): (f64, f64),
    width: impl Fn(usize) -> f64,
) -> Vec<usize> {
    if candidates.len() <= places.len() {
        return candidates;
    }
    let take = |place: &f64| {
        let strike = forward * (place * deviation).exp();
        let split = candidates.partition_point(|&row| slice.strikes[row] < strike);
        let cost = |row: usize| (slice.strikes[row] / strike - 1.0).abs() / deviation + 3.0 * width(row);
        let around = (split.saturating_sub(2)..candidates.len().min(split + 2)).map(|at| (cost(candidates[at]), at));
        around.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, at)| candidates.remove(at))
    };
    places.iter().filter_map(take).collect()
}
