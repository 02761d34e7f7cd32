//! How the underlying gets from one solved expiry to the next.
//!
//! An American forward depends on why it falls short of the spot's growth: a stale spot, a steady
//! yield and a dividend on a given day leave different premiums. The explanation under which the
//! strikes agree best on one forward is taken.

use super::Day;
use super::parity::{Fit, Parity, Precision};
use crate::pricing::{Carry, Dividend, Expiry, present_value};

const DAY: f64 = 1.0 / 365.0;
/// A stretch's dividends come this long after its start at least. Whoever prices from the day's list would
/// otherwise count one toward the expiry before, or take it as paid already.
const MOMENT: f64 = 1e-8;
const DAYS_BETWEEN_DIVIDENDS: usize = 91;
const LEAST_GAP: f64 = 45.0 * DAY;
/// A smaller shortfall, as a fraction of the spot, is noise or financing and not a dividend.
const LEAST_DIVIDEND: f64 = 5e-4;
/// Calls are exercised ahead of a dividend just before the expiry, so plain parity shows only this share of it.
const SHOWING_SHARE: f64 = 0.1;
/// Of a dividend implied on an expiry, over the largest before it.
const MOST_GROWTH: f64 = 1.5;
/// Before an expiry this near, a small error in the spot would pass for a large yield.
pub const SPOT_NOISE_HORIZON: f64 = 45.0 * DAY;
/// A less usual explanation must bring the misfit down to this share.
const CLEARLY_BETTER: f64 = 0.7;
/// The misfit that the lattice's own error leaves, against the tightest quotes.
const MISFIT_NOISE: f64 = 0.3;

/// A near expiry's yield is mostly noise, so it is shrunk before it is carried further out.
pub(super) fn trusted_yield(carry: &Carry) -> f64 {
    carry.residual_yield() * carry.expiry.tau / carry.expiry.tau.max(SPOT_NOISE_HORIZON)
}

/// The spot and dividends of the expiry before, and then the listed dividends up to `tau`, moved `early`.
pub(super) fn inherited(day: &Day, before: Option<&Carry>, tau: f64, early: f64) -> (f64, Vec<Dividend>) {
    let (start, spot, mut dividends) =
        before.map_or((0.0, day.spot, vec![]), |carry| (carry.expiry.tau, carry.spot, carry.dividends.clone()));
    let listed = day.dividends.iter().filter(|dividend| start < dividend.time && dividend.time <= tau);
    dividends
        .extend(listed.map(|dividend| Dividend { time: (dividend.time - early).max(start + MOMENT), ..*dividend }));
    (spot, dividends)
}

fn prefer(usual: Fit, other: Fit) -> Fit {
    if other.misfit + MISFIT_NOISE < CLEARLY_BETTER * usual.misfit { other } else { usual }
}

/// The stretch from the last solved expiry to this one.
pub(super) struct Step<'a> {
    pub day: &'a Day<'a>,
    pub parity: &'a Parity,
    pub before: Option<&'a Carry>,
}

impl Step<'_> {
    fn start(&self) -> f64 {
        self.before.map_or(0.0, |carry| carry.expiry.tau)
    }

    fn whole_days(&self) -> usize {
        ((self.parity.expiry.tau - self.start()) / DAY + 1e-6) as usize
    }

    fn longest_lag(&self) -> usize {
        self.whole_days().min(DAYS_BETWEEN_DIVIDENDS - 1)
    }

    pub fn with_yield(&self, expiry: Expiry, early: f64) -> Carry {
        let (spot, dividends) = inherited(self.day, self.before, expiry.tau, early);
        Carry { expiry, spot, dividends }
    }

    /// What the spot holds, in today's money, beyond the forward, the dividends so far and the yield so far.
    fn shortfall(&self, carry: &Carry) -> f64 {
        let Expiry { tau, rate, forward } = carry.expiry;
        carry.escrowed_spot() - forward * ((self.before.map_or(0.0, trusted_yield) - rate) * tau).exp()
    }

    fn with_moved_spot(&self, expiry: Expiry, early: f64) -> Carry {
        let carry = self.with_yield(expiry, early);
        Carry { spot: carry.spot - self.shortfall(&carry), ..carry }
    }

    /// Equal quarterly dividends, of which the last goes ex `lag` days before the expiry.
    fn with_dividends(&self, expiry: Expiry, lag: usize) -> Carry {
        let mut carry = self.with_yield(expiry, 0.0);
        let lags = (lag..lag.max(self.whole_days().saturating_sub(1)) + 1).step_by(DAYS_BETWEEN_DIVIDENDS);
        let earliest = self.start() + MOMENT;
        let mut added: Vec<_> =
            lags.map(|lag| Dividend { time: (expiry.tau - lag as f64 * DAY).max(earliest), amount: 1.0 }).collect();
        // Ex-dates can be 98 days apart, and that leaves no room for another just after the first.
        let too_soon = carry.dividends.last().map_or(f64::MIN, |last| last.time + LEAST_GAP);
        if added.len() > 1 {
            added.pop_if(|first| first.time < too_soon);
        }
        let amount = self.shortfall(&carry).max(0.0) / present_value(&added, expiry.rate);
        added.iter_mut().for_each(|dividend| dividend.amount = amount);
        carry.dividends.extend(added.into_iter().rev());
        carry
    }

    /// The lag at which the last dividend's quarterly rhythm would go on, if that falls in this stretch.
    fn regular_lag(&self) -> Option<usize> {
        let last = self.before?.dividends.last()?;
        let since = ((self.parity.expiry.tau - last.time) / DAY).round() as usize;
        Some(since % DAYS_BETWEEN_DIVIDENDS).filter(|&lag| since >= DAYS_BETWEEN_DIVIDENDS && lag <= self.whole_days())
    }

    /// Calls are exercised before a dividend on the expiry, so the quotes put next to no limit on its size.
    fn outgrows_the_earlier(&self, carry: &Carry) -> bool {
        let largest = |carry: &Carry| carry.dividends.iter().map(|dividend| dividend.amount).reduce(f64::max);
        self.before.and_then(largest).is_some_and(|earlier| largest(carry) > Some(MOST_GROWTH * earlier))
    }

    fn doubts_the_spot(&self) -> bool {
        self.before.is_none() && self.parity.expiry.tau < SPOT_NOISE_HORIZON
    }

    /// The usual explanation, without trying others.
    pub fn estimate(&self, precision: Precision) -> Carry {
        let Expiry { tau, rate, forward: start } = self.parity.expiry;
        let plain = self.with_yield(self.parity.expiry, 0.0);
        // A premium is about a tenth of the interest, or of the shortfall, that early exercise is after.
        if 0.1 * (rate.abs() * tau + self.shortfall(&plain).abs() / start) < precision.tolerance
            && plain.dividends.is_empty()
        {
            return if self.doubts_the_spot() { self.with_moved_spot(plain.expiry, 0.0) } else { plain };
        }
        let fit = if self.doubts_the_spot() {
            self.parity.american(|expiry| self.with_moved_spot(expiry, 0.0), start, precision)
        } else {
            self.parity.american(|expiry| self.with_yield(expiry, 0.0), start, precision)
        };
        fit.carry
    }

    pub fn explain(&self, precision: Precision) -> Carry {
        let solve = |way_to: &dyn Fn(Expiry) -> Carry, start: f64| self.parity.american(way_to, start, precision);
        let listed = |early: f64| {
            let steady = solve(&|expiry| self.with_yield(expiry, early), self.parity.expiry.forward);
            if !self.doubts_the_spot() {
                return steady;
            }
            prefer(solve(&|expiry| self.with_moved_spot(expiry, early), steady.carry.expiry.forward), steady)
        };
        let usual = listed(0.0);
        if usual.carry.dividends.len() > self.before.map_or(0, |carry| carry.dividends.len()) {
            // Textbook prices let a call be exercised until the ex-date. Real holders decide the evening before.
            return prefer(usual, listed(DAY)).carry;
        }
        let expiry = usual.carry.expiry;
        let shortfall = |expiry| self.shortfall(&self.with_yield(expiry, 0.0)) / self.day.spot;
        let listed_further = self.day.dividends.last().is_some_and(|last| last.time > self.start());
        if listed_further || (shortfall(expiry) < LEAST_DIVIDEND * SHOWING_SHARE && self.regular_lag().is_none()) {
            return usual.carry;
        }
        let with_lag = |lag| {
            let fit = solve(&|expiry| self.with_dividends(expiry, lag), expiry.forward);
            if lag == 0 && self.outgrows_the_earlier(&fit.carry) { Fit { misfit: f64::INFINITY, ..fit } } else { fit }
        };
        let plain_to_see = shortfall(expiry) >= LEAST_DIVIDEND;
        let paying = if plain_to_see {
            prefer(with_lag(self.regular_lag().unwrap_or(self.longest_lag() / 2)), self.best_lag(with_lag))
        } else {
            prefer(with_lag(0), with_lag(1))
        };
        // Where the strikes vouch for the spot, a near expiry's shortfall is a dividend sooner than a huge yield.
        let spot_holds = !self.doubts_the_spot() || usual.carry.spot == self.day.spot;
        let expected = self.regular_lag().is_some() || (plain_to_see && spot_holds);
        match (shortfall(paying.carry.expiry) >= LEAST_DIVIDEND, expected) {
            (false, _) => usual.carry,
            (true, true) => prefer(paying, usual).carry,
            (true, false) => prefer(usual, paying).carry,
        }
    }

    /// Searches whole days on a coarse grid, then by halves around the best.
    fn best_lag(&self, fit: impl Fn(usize) -> Fit) -> Fit {
        let longest = self.longest_lag();
        let mut stride = longest.div_ceil(5).max(1);
        let mut best = (longest, fit(longest));
        let consider = |lag: usize, best: &mut (usize, Fit)| {
            let candidate = fit(lag);
            if candidate.misfit < best.1.misfit {
                *best = (lag, candidate);
            }
        };
        (0..longest).step_by(stride).for_each(|lag| consider(lag, &mut best));
        while stride > 1 {
            stride = stride.div_ceil(2);
            let around = [best.0.checked_sub(stride), Some(best.0 + stride).filter(|&lag| lag < longest)];
            around.into_iter().flatten().for_each(|lag| consider(lag, &mut best));
        }
        best.1
    }
}
