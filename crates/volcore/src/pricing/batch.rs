//! Columns of options, shared out among threads. All the columns of a call have one length.

use super::american::EarlyExercise;
use super::{Carry, Contract, Expiry, NoVol, Schedule, black};
use crate::parallel;
use crate::simd::Level;
use std::ops::Range;

/// Options that a thread takes at a time.
const SHARE: usize = 512;

pub struct Options<'a> {
    pub strikes: &'a [f64],
    pub is_call: &'a [bool],
    pub taus: &'a [f64],
    pub rates: &'a [f64],
    pub forwards: &'a [f64],
    pub american: Option<American<'a>>,
    pub threads: usize,
}

pub struct American<'a> {
    pub spots: &'a [f64],
    /// The options' dates, on the schedule's clock.
    pub times: &'a [f64],
    pub dividends: Schedule<'a>,
    pub steps: usize,
    pub level: Level,
}

impl Options<'_> {
    pub fn prices(&self, vols: &[f64]) -> Vec<f64> {
        self.apply(vols, f64::NAN, black::price, EarlyExercise::prices)
    }

    pub fn implied_vols(&self, prices: &[f64]) -> Vec<Result<f64, NoVol>> {
        self.apply(prices, Err(NoVol::Undetermined), black::implied_vol, |exercise, carry, quotes| {
            exercise.implied_vols(carry, quotes).into_iter().map(|found| Ok(found?.vol)).collect()
        })
    }

    /// Applies `european` to each option and its number in `given`, or `american` to each run of options that
    /// share an expiry. American options without a spot above their dividends are `unknown`.
    fn apply<R: Copy + Send>(
        &self,
        given: &[f64],
        unknown: R,
        european: impl Fn(&Expiry, Contract, f64) -> R + Sync,
        american: impl Fn(&EarlyExercise, &Carry, &[(Contract, f64)]) -> Vec<R> + Sync,
    ) -> Vec<R> {
        let Self { strikes, is_call, taus, rates, forwards, threads, .. } = *self;
        let expiry = |row: usize| Expiry { tau: taus[row], rate: rates[row], forward: forwards[row] };
        let contract = |row: usize| Contract { strike: strikes[row], is_call: is_call[row] };
        let mut results = vec![unknown; given.len()];
        let Some(American { spots, times, dividends, steps, level }) = self.american else {
            parallel::map(threads, results.chunks_mut(SHARE).enumerate(), |(share, results)| {
                for (result, row) in results.iter_mut().zip(share * SHARE..) {
                    *result = european(&expiry(row), contract(row), given[row]);
                }
            });
            return results;
        };
        let key = |row: usize| [taus[row], rates[row], forwards[row], spots[row], times[row]];
        let (mut first, mut rest) = (0, results.as_mut_slice());
        let runs = std::iter::from_fn(|| {
            let count =
                (first..given.len()).take(SHARE / 2).take_while(|&row| row == first || key(row) == key(first)).count();
            first += count;
            Some((first - count..first, rest.split_off_mut(..count)?)).filter(|_| count > 0)
        });
        parallel::map(threads, runs, |(rows, results): (Range<usize>, &mut [R])| {
            let expiry = expiry(rows.start);
            let dividends = dividends.within(times[rows.start], expiry.tau);
            let carry = Carry { expiry, spot: spots[rows.start], dividends };
            if carry.escrowed_spot() > 0.0 && carry.spot.is_finite() {
                let options: Vec<_> = rows.map(|row| (contract(row), given[row])).collect();
                results.copy_from_slice(&american(&EarlyExercise::new(&carry, steps.max(4), level), &carry, &options));
            }
        });
        results
    }
}

/// Evaluates points in any order, with one call of `smile` for each distinct `tau`.
pub fn by_expiry(ks: &[f64], taus: &[f64], threads: usize, smile: impl Fn(f64, &[f64]) -> Vec<f64> + Sync) -> Vec<f64> {
    let mut rows: Vec<_> =
        (0..ks.len()).filter(|&row| ks[row].is_finite() && taus[row].is_finite() && taus[row] > 0.0).collect();
    rows.sort_by(|&a, &b| taus[a].total_cmp(&taus[b]));
    let runs = rows.chunk_by(|&a, &b| taus[a] == taus[b]).flat_map(|run| run.chunks(4096));
    let found =
        parallel::map(threads, runs, |run| smile(taus[run[0]], &run.iter().map(|&row| ks[row]).collect::<Vec<_>>()));
    let mut results = vec![f64::NAN; ks.len()];
    rows.iter().zip(found.into_iter().flatten()).for_each(|(&row, value)| results[row] = value);
    results
}
