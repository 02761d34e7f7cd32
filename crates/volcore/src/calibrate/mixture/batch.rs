//! Many underlyings' quotes, fitted and checked in one call.

use super::{Expiry, Fitted, Mixture, Quote};
use crate::calibrate::{Error, arbitrage};
use crate::parallel;
use crate::simd::Level;
use std::ops::Range;

/// Columns of one length. Each underlying's rows are together, in order of `tau` and `k`. What is missing is NaN.
pub struct Batch<'a> {
    pub taus: &'a [f64],
    pub ks: &'a [f64],
    pub vols: &'a [f64],
    pub noise: &'a [f64],
    pub bids: &'a [f64],
    pub asks: &'a [f64],
}

/// The rows of one underlying, and whether each of its expiries has a future of its own.
pub struct Underlying {
    pub rows: Range<usize>,
    pub on_futures: bool,
}

/// How a surface stands against its quotes and the conditions of no arbitrage.
#[derive(Default)]
pub struct Review {
    /// The surface's vol at each quote, and at the money of each expiry.
    pub vols: Vec<f64>,
    pub atm_vols: Vec<f64>,
    pub violations: arbitrage::Violations,
}

impl Batch<'_> {
    /// Each underlying's surface with its review, which stops at the vols at the money unless it is to be `checked`.
    /// No result depends on the number of threads.
    pub fn fit(
        &self,
        underlyings: &[Underlying],
        checked: bool,
        level: Level,
        threads: usize,
    ) -> Vec<Result<(Fitted, Review), Error>> {
        let each = (threads / underlyings.len().max(1)).max(1);
        parallel::map(threads, underlyings.iter(), |underlying| {
            let fitted =
                self.on_expiries(underlying, |expiries| super::fit(expiries, underlying.on_futures, level, each))?;
            let review = self.review(underlying, &fitted.mixtures, checked, level, each);
            Ok((fitted, review))
        })
    }

    /// Each quote's `excess`, as the fit finds it. That is zero in an underlying that cannot be fitted.
    pub fn excesses(&self, underlyings: &[Underlying], threads: usize) -> Vec<f64> {
        let found = parallel::map(threads, underlyings.iter(), |underlying| {
            let found = self.on_expiries(underlying, |expiries| super::excess(expiries, underlying.on_futures));
            found.unwrap_or_else(|_| vec![0.0; underlying.rows.len()])
        });
        found.concat()
    }

    fn on_expiries<T>(
        &self,
        Underlying { rows, .. }: &Underlying,
        job: impl FnOnce(&[Expiry]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (taus, ks) = (&self.taus[rows.clone()], &self.ks[rows.clone()]);
        let quotes = rows.clone().map(|row| self.quote(row)).collect::<Option<Vec<_>>>();
        let quotes = quotes.filter(|_| taus.iter().zip(ks).is_sorted()).ok_or(Error::UnsoundQuotes)?;
        let mut rest = quotes.as_slice();
        let expiry = |run: &[f64]| {
            let (quotes, later) = rest.split_at(run.len());
            rest = later;
            Expiry { tau: run[0], quotes }
        };
        job(&taus.chunk_by(|a, b| a == b).map(expiry).collect::<Vec<_>>())
    }

    /// The quote in a row, unless its numbers are out of range. A crossed quote has no sides.
    fn quote(&self, row: usize) -> Option<Quote> {
        let (k, vol, noise) = (self.ks[row], self.vols[row], self.noise[row]);
        let is_positive = |value: f64| value > 0.0 && value.is_finite();
        let is_sound =
            is_positive(self.taus[row]) && k.is_finite() && (vol.is_nan() || is_positive(vol) && is_positive(noise));
        let bid = if is_positive(self.bids[row]) { self.bids[row] } else { 0.0 };
        let ask = if is_positive(self.asks[row]) { self.asks[row] } else { f64::INFINITY };
        let (bid, ask) = if bid <= ask { (bid, ask) } else { (0.0, f64::INFINITY) };
        is_sound.then_some(Quote { k, vol, noise, bid, ask })
    }

    fn review(
        &self,
        Underlying { rows, on_futures }: &Underlying,
        mixtures: &[Mixture],
        checked: bool,
        level: Level,
        threads: usize,
    ) -> Review {
        let atm_vols = mixtures.iter().map(|mixture| mixture.vols(&[0.0], level)[0]).collect();
        if !checked {
            return Review { atm_vols, ..Review::default() };
        }
        let (taus, ks) = (&self.taus[rows.clone()], &self.ks[rows.clone()]);
        let vols = parallel::map(threads, mixtures.iter(), |mixture| {
            mixture.vols(
                &ks[taus.partition_point(|&tau| tau < mixture.tau)..taus.partition_point(|&tau| tau <= mixture.tau)],
                level,
            )
        });
        let vols = vols.concat();
        let (across, times) = arbitrage::grid(ks, taus, &vols);
        let strikes: Vec<_> = across.iter().map(|k| k.exp()).collect();
        let calls = parallel::map(threads, times.into_iter(), |tau| {
            let mut calls = Mixture::at(mixtures, tau, level).time_values(&across, &strikes, level);
            calls.iter_mut().zip(&strikes).for_each(|(call, strike)| *call += (1.0 - strike).max(0.0));
            calls
        });
        Review { vols, atm_vols, violations: arbitrage::count(&strikes, &calls.concat(), *on_futures) }
    }
}
