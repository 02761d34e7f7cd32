//! Columns of options, shared out among threads. All the columns of a call have one length.

use super::american::EarlyExercise;
use super::{Carry, Contract, Expiry, NoVol, Schedule, american_vols, black, present_value, smile};
use crate::parallel;
use crate::simd::Level;

/// Options that a thread takes at a time.
const SHARE: usize = 512;
/// The same for European vols, of which fewer would take less time than a thread does to start.
const VECTOR_SHARE: usize = 4096;

pub struct Options<'a> {
    pub strikes: &'a [f64],
    pub is_call: &'a [bool],
    pub taus: &'a [f64],
    pub rates: &'a [f64],
    pub forwards: &'a [f64],
    pub american: Option<American<'a>>,
    pub level: Level,
    pub threads: usize,
}

pub struct American<'a> {
    /// Whether each option can be exercised early.
    pub applies: &'a [bool],
    pub spots: &'a [f64],
    /// The options' dates, on the schedule's clock.
    pub times: &'a [f64],
    pub dividends: Schedule<'a>,
    pub steps: usize,
}

impl Options<'_> {
    pub fn prices(&self, vols: &[f64]) -> Vec<f64> {
        if let Some(american) = &self.american {
            return self.by_carry(american, vols, f64::NAN, black::price, EarlyExercise::prices);
        }
        let mut prices = vec![f64::NAN; vols.len()];
        parallel::map(self.threads, prices.chunks_mut(SHARE).enumerate(), |(share, prices)| {
            for (price, row) in prices.iter_mut().zip(share * SHARE..) {
                *price = black::price(&self.expiry(row), self.contract(row), vols[row]);
            }
        });
        prices
    }

    pub fn implied_vols(&self, prices: &[f64]) -> Vec<Result<f64, NoVol>> {
        if let Some(american) = &self.american {
            return self.by_carry(
                american,
                prices,
                Err(NoVol::Undetermined),
                black::implied_vol,
                |exercise, carry, quotes| {
                    let found = american_vols::solve(std::slice::from_ref(exercise), carry, quotes);
                    found.into_iter().map(|found| Ok(found?.vol)).collect()
                },
            );
        }
        let mut vols = vec![Err(NoVol::Undetermined); prices.len()];
        parallel::map(self.threads, vols.chunks_mut(VECTOR_SHARE).enumerate(), |(share, vols)| {
            let option = |row: usize| (self.expiry(row), self.contract(row), prices[row]);
            smile::invert(vols, |index| option(share * VECTOR_SHARE + index), self.level);
        });
        vols
    }

    fn expiry(&self, row: usize) -> Expiry {
        Expiry { tau: self.taus[row], rate: self.rates[row], forward: self.forwards[row] }
    }

    fn contract(&self, row: usize) -> Contract {
        Contract { strike: self.strikes[row], is_call: self.is_call[row] }
    }

    /// Applies `solve` to each group of American options that share an expiry, with their numbers in `given`. Those
    /// without a spot above their dividends are `unknown`.
    fn by_carry<R: Copy + Send + Sync>(
        &self,
        &American { applies, spots, times, dividends, steps }: &American,
        given: &[f64],
        unknown: R,
        european: impl Fn(&Expiry, Contract, f64) -> R,
        solve: impl Fn(&EarlyExercise, &Carry, &[(Contract, f64)]) -> Vec<R> + Sync,
    ) -> Vec<R> {
        let Self { taus, rates, forwards, threads, level, .. } = *self;
        let mut results = vec![unknown; given.len()];
        let key = |row: usize| [times[row], taus[row], rates[row], forwards[row], spots[row]].map(f64::to_bits);
        let (early, held): (Vec<_>, Vec<_>) = (0..given.len()).partition(|&row| applies[row]);
        held.into_iter().for_each(|row| results[row] = european(&self.expiry(row), self.contract(row), given[row]));
        in_groups(&mut results, early, key, SHARE / 2, threads, |rows| {
            let expiry = self.expiry(rows[0]);
            let (spot, dividends) = (spots[rows[0]], dividends.within(times[rows[0]], expiry.tau));
            let is_sound = spot.is_finite() && spot > present_value(&dividends, expiry.rate);
            let carry = Carry::to_forward(expiry, spot, dividends);
            if !is_sound {
                return vec![unknown; rows.len()];
            }
            let options: Vec<_> = rows.iter().map(|&row| (self.contract(row), given[row])).collect();
            solve(&EarlyExercise::new(&carry, steps.max(4), level), &carry, &options)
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
