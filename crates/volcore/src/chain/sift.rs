//! Which judged quotes pass a set of filters. An import and a later reading both come through here.

use super::judge::{is_beyond_forward, is_beyond_spot};
use super::{Verdict, digest};
use crate::parallel;
use crate::pricing::Contract;

#[derive(Clone, Copy)]
pub struct Filters {
    pub min_days: i32,
    pub max_days: i32,
    /// Ask minus bid, over the mid.
    pub max_spread: f64,
    pub min_vol: f64,
    pub max_vol: f64,
    /// Judge "out of the money" against the spot, not the forward.
    pub against_spot: bool,
    /// A grid has one vol a strike, and no side that is in the money.
    pub is_grid: bool,
}

/// One expiry's quotes with their statuses.
pub struct JudgedSlice<'a> {
    /// Days from the quotes' date to the expiry's.
    pub days: i32,
    pub tau: f64,
    pub spot: f64,
    pub forward: f64,
    pub strikes: &'a [f64],
    pub is_call: &'a [bool],
    /// Both are empty where there are no spreads.
    pub bids: &'a [f64],
    pub asks: &'a [f64],
    pub vols: &'a [f64],
    pub statuses: &'a [u8],
}

#[derive(Default)]
pub struct Sifted {
    /// For each quote.
    pub verdicts: Vec<u8>,
    /// For each slice, a count for each verdict.
    pub counts: Vec<u32>,
    /// For each slice, how many quotes pass the widest filters.
    pub sound: Vec<u32>,
    /// For each slice, the checksum of its kept quotes.
    pub digests: Vec<u64>,
}

pub fn sift(slices: &[JudgedSlice], filters: Filters, widest: Filters, threads: usize) -> Sifted {
    let mut verdicts = vec![0; slices.iter().map(|slice| slice.strikes.len()).sum()];
    let parts = super::cut(&mut verdicts, slices.iter().map(|slice| slice.strikes.len()));
    let tallies = parallel::map(threads, slices.iter().zip(parts), |(slice, verdicts)| {
        let (mut tally, mut sound) = ([0; Verdict::NAMES.len()], 0);
        for (index, result) in verdicts.iter_mut().enumerate() {
            *result = verdict(slice, index, filters);
            tally[usize::from(*result)] += 1;
            let has_vol = slice.statuses[index] == Verdict::Kept as u8;
            sound += u32::from(has_vol && verdict(slice, index, widest) == Verdict::Kept as u8);
        }
        (tally, (sound, digest::as_kept(slice, verdicts)))
    });
    let (counts, (sound, digests)): (Vec<_>, _) = tallies.into_iter().unzip();
    Sifted { verdicts, counts: counts.into_flattened(), sound, digests }
}

/// The first reason that applies.
fn verdict(slice: &JudgedSlice, index: usize, filters: Filters) -> u8 {
    use Verdict::*;
    let status = slice.statuses[index];
    let is_any = |verdicts: &[Verdict]| verdicts.iter().any(|&verdict| verdict as u8 == status);
    let contract = Contract { strike: slice.strikes[index], is_call: slice.is_call[index] };
    let is_wide = |(&bid, &ask): (&f64, &f64)| ask - bid > (filters.max_spread + 1e-9) * 0.5 * (bid + ask);
    let outside = if filters.against_spot {
        is_beyond_spot(contract, slice.spot)
    } else {
        is_beyond_forward(contract, slice.forward)
    };
    let verdict = if slice.days < filters.min_days {
        ExpiryTooNear
    } else if slice.days > filters.max_days {
        ExpiryTooFar
    } else if is_any(&[NoPrice, Crossed, ZeroBid, Untraded]) {
        return status;
    } else if slice.bids.get(index).zip(slice.asks.get(index)).is_some_and(is_wide) {
        WideSpread
    } else if !(outside || filters.is_grid) && (filters.against_spot || !is_any(&[BelowIntrinsic, AboveMaximum])) {
        InTheMoney
    } else if !is_any(&[Kept]) {
        return status;
    } else if slice.vols[index] < filters.min_vol {
        VolTooLow
    } else if slice.vols[index] > filters.max_vol {
        VolTooHigh
    } else {
        Kept
    };
    verdict as u8
}
