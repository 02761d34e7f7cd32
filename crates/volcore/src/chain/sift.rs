//! Which judged quotes pass a set of filters. An import and a later reading both come through here.

use super::judge::{is_beyond_forward, is_beyond_spot};
use super::{Verdict, digest};
use crate::parallel;
use crate::pricing::Contract;
use crate::simd::Level;
use fearless_simd::{dispatch, prelude::*, u8x64};
use fearless_simd_macros::simd;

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
    // The verdicts are the same on every instruction set.
    let (sieve, widest, level) = (Sieve::new(filters), Sieve::new(widest), Level::new());
    let mut verdicts = vec![0; slices.iter().map(|slice| slice.strikes.len()).sum()];
    let parts = super::cut(&mut verdicts, slices.iter().map(|slice| slice.strikes.len()));
    let tallies = parallel::map(threads, slices.iter().zip(parts), |(slice, verdicts)| {
        dispatch!(level, simd => judge(simd, &widest, slice, verdicts));
        let [sound] = dispatch!(level, simd => tally(simd, verdicts));
        dispatch!(level, simd => judge(simd, &sieve, slice, verdicts));
        let counts: [u32; Verdict::NAMES.len()] = dispatch!(level, simd => tally(simd, verdicts));
        (counts, (sound, digest::as_kept(slice, verdicts)))
    });
    let (counts, (sound, digests)): (Vec<_>, _) = tallies.into_iter().unzip();
    Sifted { verdicts, counts: counts.into_flattened(), sound, digests }
}

/// How often each of the first few verdicts occurs.
#[inline(always)]
fn tally<S: Simd, const FEW: usize>(simd: S, verdicts: &[u8]) -> [u32; FEW] {
    let mut counts = [0; FEW];
    for chunk in verdicts.chunks(64) {
        let mut padded = [u8::MAX; 64];
        padded[..chunk.len()].copy_from_slice(chunk);
        let chunk = u8x64::from_slice(simd, &padded);
        for (verdict, count) in counts.iter_mut().enumerate() {
            *count += chunk.simd_eq(verdict as u8).to_bitmask().count_ones();
        }
    }
    counts
}

/// The tests that a quote can fail, as bits above those of its status.
const WIDE: u8 = 1 << 4;
const IN_THE_MONEY: u8 = 1 << 5;
const TOO_LOW: u8 = 1 << 6;
const TOO_HIGH: u8 = 1 << 7;
const _: () = assert!(Verdict::NAMES.len() <= WIDE as usize);

/// Filters, with the verdict for each status and set of failed tests. Quotes alternate between verdicts, so branches
/// would cost several times as much.
struct Sieve {
    filters: Filters,
    verdicts: [u8; 256],
}

impl Sieve {
    fn new(filters: Filters) -> Self {
        Self { filters, verdicts: std::array::from_fn(|case| first_reason(case as u8, filters)) }
    }
}

#[simd]
fn judge<S: Simd>(_simd: S, sieve: &Sieve, slice: &JudgedSlice, cases: &mut [u8]) {
    let filters = sieve.filters;
    if slice.days < filters.min_days {
        return cases.fill(Verdict::ExpiryTooNear as u8);
    }
    if slice.days > filters.max_days {
        return cases.fill(Verdict::ExpiryTooFar as u8);
    }
    let bit = |bit: u8, fails: bool| if fails { bit } else { 0 };
    for ((case, &status), &vol) in cases.iter_mut().zip(slice.statuses).zip(slice.vols) {
        *case = status | bit(TOO_LOW, vol < filters.min_vol) | bit(TOO_HIGH, vol > filters.max_vol);
    }
    for ((case, &bid), &ask) in cases.iter_mut().zip(slice.bids).zip(slice.asks) {
        *case |= bit(WIDE, ask - bid > (filters.max_spread + 1e-9) * 0.5 * (bid + ask));
    }
    for ((case, &strike), &is_call) in cases.iter_mut().zip(slice.strikes).zip(slice.is_call) {
        let contract = Contract { strike, is_call };
        let is_outside = match filters.against_spot {
            true => is_beyond_spot(contract, slice.spot),
            false => is_beyond_forward(contract, slice.forward),
        };
        *case |= bit(IN_THE_MONEY, !is_outside);
    }
    cases.iter_mut().for_each(|case| *case = sieve.verdicts[usize::from(*case)]);
}

/// The first reason that applies to a status with the bits of its failed tests.
fn first_reason(case: u8, filters: Filters) -> u8 {
    use Verdict::*;
    let (status, fails) = (case % WIDE, |test: u8| case & test != 0);
    let is_any = |verdicts: &[Verdict]| verdicts.iter().any(|&verdict| verdict as u8 == status);
    let verdict = if is_any(&[NoPrice, Crossed, ZeroBid, Untraded]) {
        return status;
    } else if fails(WIDE) {
        WideSpread
    } else if fails(IN_THE_MONEY)
        && !filters.is_grid
        && (filters.against_spot || !is_any(&[BelowIntrinsic, AboveMaximum]))
    {
        InTheMoney
    } else if !is_any(&[Kept]) {
        return status;
    } else if fails(TOO_LOW) {
        VolTooLow
    } else if fails(TOO_HIGH) {
        VolTooHigh
    } else {
        Kept
    };
    verdict as u8
}
