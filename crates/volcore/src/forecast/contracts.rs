//! Contracts' inputs to the network, a row for each.

use super::anchor::{Placed, PlacedRow, Residuals};
use super::chains::{Chains, Day, MINUTES_A_DAY, short_share};
use super::days::Lookback;
use super::inputs::{AnchorInputs, DriftInputs, ExpiryInputs, StrikeInputs, TailInputs};
use super::rolled::{Carried, Readings, RolledChains};
use super::tails::tail_inputs;
use super::{Strikes, in_lanes, in_shares, mean, rows_of, tamed, tamed_lanes, vector_of};
use crate::simd::Level;
use crate::simd::math::{exp, ln, within};
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use std::ops::Range;

/// The size within which every input is held.
pub const LARGEST_INPUT: f32 = 4.0;

/// An expiry on a later day.
pub struct Term {
    /// Its day's number.
    pub day: usize,
    pub end: i64,
    pub tau: f32,
    /// The session time that is left.
    pub years: f32,
}

/// Contracts whose inputs are wanted.
pub struct Request<'a> {
    /// Each day, and whether the other underlyings' quotes of it may be read.
    pub days: &'a [(Day, bool)],
    pub terms: &'a [Term],
    pub strikes: &'a Strikes<'a>,
    /// Each contract on its smooth anchor, and the chains' own quotes against theirs.
    pub anchor: Option<(&'a [PlacedRow], &'a Residuals)>,
    /// A row of further inputs for each expiry.
    pub shared: &'a [f32],
    /// Each wanted input's place among the `NAMES` and then the shared ones.
    pub wanted: &'a [usize],
    /// The last decimal place of prices.
    pub cent: f64,
}

/// The names of the inputs that come before the shared ones, set by set.
pub const NAMES: [&[&str]; 5] =
    [StrikeInputs::NAMES, TailInputs::NAMES, DriftInputs::NAMES, AnchorInputs::NAMES, ExpiryInputs::NAMES];
/// The number of those that differ from strike to strike, and of all.
const BY_STRIKE: usize = NAMES[0].len() + NAMES[1].len() + NAMES[2].len() + NAMES[3].len();
pub const OWN_INPUTS: usize = BY_STRIKE + NAMES[4].len();

/// Writes a row of inputs for each contract, with zero for what is unknown.
///
/// Returns two values for each: its rolled vol, and the other underlyings' change in log vol at its term.
pub fn encode(chains: &Chains, request: &Request, out: &mut [f32], level: Level, threads: usize) -> Vec<[f32; 2]> {
    let shares = in_shares(
        request.strikes.starts,
        (out, request.wanted.len()),
        threads,
        |expiries, out| dispatch!(level, simd => encode_share(simd, chains, request, expiries, out)),
    );
    shares.concat()
}

#[simd]
fn encode_share<S: Simd>(
    simd: S,
    chains: &Chains,
    request: &Request,
    expiries: Range<usize>,
    out: &mut [f32],
) -> Vec<[f32; 2]> {
    let Request { days, terms, strikes, wanted, .. } = *request;
    let errors = request.anchor.map_or(&chains.smiles.y, |(_, residuals)| &residuals.errors);
    let by_strike: Vec<_> = wanted.iter().copied().enumerate().filter(|&(_, input)| input < BY_STRIKE).collect();
    let mut rows = out.chunks_exact_mut(wanted.len());
    let (mut found, mut expiries) = (Vec::with_capacity(rows.len()), expiries.peekable());
    while let Some(day) = expiries.peek().map(|&expiry| terms[expiry].day) {
        let lookback = Lookback::new(chains, days[day].0, days[day].1);
        while let Some(expiry) = expiries.next_if(|&expiry| terms[expiry].day == day) {
            let term = &terms[expiry];
            let (past, peer_changes) =
                (RolledChains::new(&lookback, term, errors), lookback.peer_changes(term.tau, term.end));
            let common = common_row(request, expiry, &expiry_inputs(&lookback, term, past.as_ref(), peer_changes));
            for contracts in in_lanes::<S>(rows_of(strikes.starts, expiry)) {
                let (vols, inputs) = strike_inputs(simd, request, expiry, contracts.clone(), past.as_ref());
                for (lane, row) in (0..contracts.len()).zip(&mut rows) {
                    row.copy_from_slice(&common);
                    for &(cell, input) in &by_strike {
                        row[cell] = inputs[input][lane];
                    }
                    found.push([vols[lane], peer_changes.0]);
                }
            }
        }
    }
    found
}

/// A row with the wanted inputs that an expiry's contracts have in common.
fn common_row(request: &Request, expiry: usize, inputs: &ExpiryInputs) -> Vec<f32> {
    let width = request.shared.len() / request.terms.len();
    let offered = [&[0.0; BY_STRIKE][..], &inputs.values(), &request.shared[expiry * width..][..width]].concat();
    let held = |value: f32| if value.is_nan() { 0.0 } else { value.clamp(-LARGEST_INPUT, LARGEST_INPUT) };
    request.wanted.iter().map(|&input| held(offered[input])).collect()
}

/// The rolled vols of a vector of an expiry's contracts, and their inputs that differ from strike to strike.
#[inline(always)]
fn strike_inputs<S: Simd>(
    simd: S,
    request: &Request,
    expiry: usize,
    contracts: Range<usize>,
    past: Option<&RolledChains>,
) -> (S::f32s, [S::f32s; BY_STRIKE]) {
    let (x, unknown) =
        (vector_of(simd, request.strikes.moneyness(expiry, contracts.clone())), S::f32s::splat(simd, f32::NAN));
    let (mut earlier, mut rolled) = (Readings::filled(unknown), unknown);
    if let Some(past) = past {
        earlier = past.at::<S>(x);
        rolled = exp(earlier.log_vol);
    }
    let (mut vols, mut anchor) = (rolled, AnchorInputs::filled(unknown));
    if let Some((placed, _)) = request.anchor {
        let placed = Placed::in_lanes(simd, &placed[contracts]);
        (vols, anchor) = (exp(placed.log_vol), anchor_inputs::<S>(&placed, &earlier));
    }
    let (mut tail, mut drifts) = (TailInputs::filled(unknown), earlier.distances);
    if past.is_some() || request.anchor.is_some() {
        let deviations = vols * request.terms[expiry].tau.sqrt();
        tail = tail_inputs::<S>(x, deviations, (request.strikes.spots[expiry] / request.cent) as f32);
        for drift in &mut drifts {
            *drift = tamed_lanes::<S>((x.abs() / deviations - *drift) / 0.15) * tail.in_the_tail * 0.5;
        }
    }
    let (sets, mut inputs) = ((earlier.inputs.values(), tail.values(), anchor.values()), [unknown; BY_STRIKE]);
    let mut cells = inputs.iter_mut();
    for set in [&sets.0[..], &sets.1, &drifts, &sets.2] {
        for (&values, cell) in set.iter().zip(&mut cells) {
            *cell = values.is_nan().select(S::f32s::splat(simd, 0.0), within::<S>(values, LARGEST_INPUT));
        }
    }
    (rolled, inputs)
}

fn expiry_inputs(
    lookback: &Lookback,
    term: &Term,
    past: Option<&RolledChains>,
    peer_changes: (f32, f32),
) -> ExpiryInputs {
    let calendar = ExpiryInputs {
        term: term.tau.ln() / 1.2 + 2.0,
        shortness: 0.2 / (term.tau + 0.003).sqrt() - 0.7,
        session_share: (term.years / term.tau).ln() / 0.08,
        expiry_weekday: ((term.end.div_euclid(MINUTES_A_DAY) + 3).rem_euclid(7) - 4) as f32 / 2.0,
        ..ExpiryInputs::UNKNOWN
    };
    let (Some(past), Some(previous)) = (past, lookback.day.previous) else { return calendar };
    let (chains, &Carried { rolled, total, .. }) = (lookback.chains, &past.last);
    let (summary, listed) = (&chains.summaries[previous], &chains.chains[previous].expiries);
    let (level, before) = (0.5 * rolled.ordinary.ln(), total + rolled.passed);
    let over = |row: usize| level - 0.5 * chains.ordinary[row].ln();
    let neighbours = [rolled.near.wrapping_sub(1), rolled.near + 1].into_iter().filter(|row| listed.contains(row));
    let short = short_share(term.tau);
    let chain_change = short * summary.short_change + (1.0 - short) * summary.long_change;
    ExpiryInputs {
        decay: (lookback.day.elapsed / term.years).ln_1p() / 0.1,
        has_chain: 1.0,
        share_ahead: 3.0 * rolled.ahead / total,
        share_passed: 3.0 * rolled.passed / before,
        share_passed_error: 6.0 * rolled.passed_error / before,
        over_month: (level - summary.level) / 0.1,
        over_neighbours: tamed(mean(neighbours.map(over)) / 0.03),
        over_first: tamed(over(listed.start) / 0.1),
        over_last: tamed(over(listed.end - 1) / 0.1),
        own_change: tamed((chains.changes[rolled.near] - chain_change) / 0.015),
        distance: tamed(rolled.distance / 0.1),
        is_new: if rolled.distance == 0.0 { 0.0 } else { 1.0 },
        peers_at_expiry: (peer_changes.1 - peer_changes.0) / 0.01,
        ..calendar
    }
}

#[inline(always)]
fn anchor_inputs<S: Simd>(placed: &Placed<S::f32s>, earlier: &Readings<S::f32s>) -> AnchorInputs<S::f32s> {
    let residual = placed.smoother_0 + placed.smoother_1 + placed.smoother_2 + placed.smoother_3;
    AnchorInputs {
        wing: placed.wing,
        smoother_0: placed.smoother_0 / 0.06,
        smoother_1: placed.smoother_1 / 0.02,
        smoother_2: placed.smoother_2 / 0.03,
        smoother_3: placed.smoother_3 / 0.02,
        support: ln::<S>(placed.support) / 2.0,
        residual: tamed_lanes::<S>(residual / 0.06),
        over_rolled: tamed_lanes::<S>((placed.log_vol - earlier.log_vol) / 0.06),
        error_1: tamed_lanes::<S>((earlier.errors[0] - residual) / 0.03),
        error_2: tamed_lanes::<S>((earlier.errors[1] - residual) / 0.03),
        error_3: tamed_lanes::<S>((earlier.errors[2] - residual) / 0.03),
        beyond_2: tamed_lanes::<S>(earlier.beyond[1].abs() / 0.3),
        beyond_3: tamed_lanes::<S>(earlier.beyond[2].abs() / 0.3),
    }
}
