//! Columns of options, shared out among threads. All the columns of a call have one length.

use super::american::EarlyExercise;
use super::american_vols;
use super::{Carry, Contract, Expiry, NoVol, Schedule, black, present_value};
use crate::parallel;
use crate::simd::Level;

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
            american_vols::solve(std::slice::from_ref(exercise), carry, quotes)
                .into_iter()
                .map(|found| Ok(found?.vol))
                .collect()
        })
    }

    /// Applies `european` to each option and its number in `given`, or `american` to each group of options that
    /// share an expiry. American options without a spot above their dividends are `unknown`.
    fn apply<R: Copy + Send + Sync>(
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
        let key = |row: usize| [times[row], taus[row], rates[row], forwards[row], spots[row]].map(f64::to_bits);
        in_groups(&mut results, (0..given.len()).collect(), key, SHARE / 2, threads, |rows| {
            let expiry = expiry(rows[0]);
            let (spot, dividends) = (spots[rows[0]], dividends.within(times[rows[0]], expiry.tau));
            let is_sound = spot.is_finite() && spot > present_value(&dividends, expiry.rate);
            let carry = Carry::to_forward(expiry, spot, dividends);
            if !is_sound {
                return vec![unknown; rows.len()];
            }
            let options: Vec<_> = rows.iter().map(|&row| (contract(row), given[row])).collect();
            american(&EarlyExercise::new(&carry, steps.max(4), level), &carry, &options)
        });
        results
    }
}

/// Evaluates points in any order, with one call of `smile` for each distinct `tau`.
pub fn by_expiry(ks: &[f64], taus: &[f64], threads: usize, smile: impl Fn(f64, &[f64]) -> Vec<f64> + Sync) -> Vec<f64> {
    let rows = (0..ks.len()).filter(|&row| ks[row].is_finite() && taus[row].is_finite() && taus[row] > 0.0).collect();
    let (mut results, key) = (vec![f64::NAN; ks.len()], |row: usize| taus[row].to_bits());
    in_groups(&mut results, rows, key, 8 * SHARE, threads, |rows| {
        smile(taus[rows[0]], &rows.iter().map(|&row| ks[row]).collect::<Vec<_>>())
    });
    results
}

/// Sets the `results` of `rows`, giving `solve` up to `most` at a time that have one key.
fn in_groups<K: Ord, R: Send>(
    results: &mut [R],
    mut rows: Vec<usize>,
    key: impl Fn(usize) -> K + Sync,
    most: usize,
    threads: usize,
    solve: impl Fn(&[usize]) -> Vec<R> + Sync,
) {
    rows.sort_by_key(|&row| key(row));
    let groups = rows.chunk_by(|&a, &b| key(a) == key(b)).flat_map(|group| group.chunks(most)).collect::<Vec<_>>();
    let found = parallel::map(threads, groups.into_iter(), solve);
    rows.iter().zip(found.into_iter().flatten()).for_each(|(&row, result)| results[row] = result);
}
