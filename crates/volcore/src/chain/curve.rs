//! A day's forward curve, built from the nearest expiry outward.
//!
//! An American forward depends on why it falls short of the spot's growth: a stale spot, a steady
//! yield and a dividend on a given day leave different premiums. The explanation under which the
//! strikes agree best on one forward is taken.

use super::parity::{Fit, Pair, Parity, Precision};
use super::{Day, Forward, Settings, Source};
use crate::pricing::american::steps_for_vols;
use crate::pricing::{Carry, Dividend, Expiry, present_value};

const DAY: f64 = 1.0 / 365.0;
const DAYS_BETWEEN_DIVIDENDS: usize = 91;
/// A smaller shortfall, as a fraction of the spot, is noise or financing and not a dividend.
const LEAST_DIVIDEND: f64 = 5e-4;
/// Before an expiry this near, a small error in the spot would pass for a large yield.
const SPOT_NOISE_HORIZON: f64 = 45.0 * DAY;
/// A less usual explanation must bring the misfit down to this share.
const CLEARLY_BETTER: f64 = 0.7;
/// The misfit that the lattice's own error leaves, against the tightest quotes.
const MISFIT_NOISE: f64 = 0.3;
/// A forward that rests on one pair must be this near to what the other expiries say.
const LONE_PAIR_TOLERANCE: f64 = 0.01;

pub(super) fn build(day: &Day, pairs: &[Vec<Pair>], rates: &[f64], settings: Settings) -> Vec<Forward> {
    let tau = |index: usize| day.slices[index].tau;
    let parity = |index: usize| Parity::new(&pairs[index], tau(index), rates[index], settings.vols);
    let mut anchors: Vec<_> = (0..day.slices.len()).filter_map(|index| Some((index, parity(index)?))).collect();
    anchors.sort_by(|a, b| tau(a.0).total_cmp(&tau(b.0)));
    discard_lone_outliers(day, &mut anchors);

    let mut known: Vec<Carry> = Vec::new();
    let mut forwards = vec![None; day.slices.len()];
    let last_wanted =
        day.slices.iter().filter(|slice| slice.wanted.contains(&true)).fold(0.0, |last, slice| slice.tau.max(last));
    for (index, parity) in &anchors {
        let step = Step { day, parity, before: known.last() };
        let carry = match (settings.american, settings.vols && tau(*index) <= last_wanted) {
            (false, _) => step.with_yield(parity.expiry, 0.0),
            (true, true) => step.explain(Precision {
                steps: steps_for_vols(&parity.expiry),
                tolerance: 4e-6,
                level: settings.level,
            }),
            (true, false) => step.estimate(Precision { steps: 16, tolerance: 2e-4, level: settings.level }),
        };
        forwards[*index] = Some(Forward { carry: carry.clone(), source: Source::Parity });
        known.push(carry);
    }
    let source = if known.is_empty() { Source::Spot } else { Source::Neighbours };
    let fill = |index: usize| Forward { carry: interpolate(day, &known, tau(index), rates[index]), source };
    forwards.into_iter().enumerate().map(|(index, forward)| forward.unwrap_or_else(|| fill(index))).collect()
}

fn discard_lone_outliers(day: &Day, anchors: &mut Vec<(usize, Parity)>) {
    let plain = |parity: &Parity| Step { day, parity, before: None }.with_yield(parity.expiry, 0.0);
    let sure: Vec<_> =
        anchors.iter().filter(|(_, parity)| parity.pairs.len() > 1).map(|(_, parity)| plain(parity)).collect();
    anchors.retain(|(_, Parity { expiry, pairs })| {
        let expected = || interpolate(day, &sure, expiry.tau, expiry.rate).expiry.forward;
        pairs.len() > 1 || sure.is_empty() || (expiry.forward / expected() - 1.0).abs() < LONE_PAIR_TOLERANCE
    });
}

/// The carry of an expiry without pairs: its neighbours' dividends, and their yield in between.
fn interpolate(day: &Day, known: &[Carry], tau: f64, rate: f64) -> Carry {
    let split = known.partition_point(|carry| carry.expiry.tau < tau);
    let (before, after) = (split.checked_sub(1).map(|index| &known[index]), known.get(split));
    let point = |carry: &Carry| (carry.expiry.tau, carry.residual_yield() * carry.expiry.tau);
    let (start, start_leak) = before.map_or((0.0, 0.0), point);
    let leak = match after.map(point) {
        Some((end, end_leak)) => start_leak + (end_leak - start_leak) * (tau - start) / (end - start),
        None => start_leak + before.map_or(0.0, trusted_yield) * (tau - start),
    };
    let (spot, mut dividends) = match after {
        Some(after) => (after.spot, after.dividends.clone()),
        None => inherited(day, before, tau, 0.0),
    };
    dividends.retain(|dividend| dividend.time <= tau);
    let forward = (spot - present_value(&dividends, rate)) * (rate * tau - leak).exp();
    Carry { expiry: Expiry { tau, rate, forward }, spot, dividends }
}

/// A near expiry's yield is mostly noise, so it is shrunk before it is carried further out.
fn trusted_yield(carry: &Carry) -> f64 {
    carry.residual_yield() * carry.expiry.tau / carry.expiry.tau.max(SPOT_NOISE_HORIZON)
}

/// The spot and dividends of the expiry before, and then the listed dividends up to `tau`, moved `early`.
fn inherited(day: &Day, before: Option<&Carry>, tau: f64, early: f64) -> (f64, Vec<Dividend>) {
    let (start, spot, mut dividends) =
        before.map_or((0.0, day.spot, vec![]), |carry| (carry.expiry.tau, carry.spot, carry.dividends.clone()));
    let listed = day.dividends.iter().filter(|dividend| start < dividend.time && dividend.time <= tau);
    dividends.extend(listed.map(|dividend| Dividend { time: (dividend.time - early).max(start), ..*dividend }));
    (spot, dividends)
}

/// The stretch from the last solved expiry to this one.
struct Step<'a> {
    day: &'a Day<'a>,
    parity: &'a Parity,
    before: Option<&'a Carry>,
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

    fn with_yield(&self, expiry: Expiry, early: f64) -> Carry {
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
        let mut added: Vec<_> =
            lags.map(|lag| Dividend { time: (expiry.tau - lag as f64 * DAY).max(self.start()), amount: 1.0 }).collect();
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

    fn hides_a_dividend(&self, carry: &Carry) -> bool {
        let listed_further = self.day.dividends.last().is_some_and(|last| last.time > self.start());
        !listed_further && self.shortfall(carry) > LEAST_DIVIDEND * carry.spot
    }

    fn doubts_the_spot(&self) -> bool {
        self.before.is_none() && self.parity.expiry.tau < SPOT_NOISE_HORIZON
    }

    /// The usual explanation, without trying others.
    fn estimate(&self, precision: Precision) -> Carry {
        let start = self.parity.expiry.forward;
        let fit = if self.doubts_the_spot() {
            self.parity.american(|expiry| self.with_moved_spot(expiry, 0.0), start, precision)
        } else {
            self.parity.american(|expiry| self.with_yield(expiry, 0.0), start, precision)
        };
        fit.carry
    }

    fn explain(&self, precision: Precision) -> Carry {
        let prefer = |usual: Fit, other: Fit| {
            if other.misfit + MISFIT_NOISE < CLEARLY_BETTER * usual.misfit { other } else { usual }
        };
        let solve = |way_to: &dyn Fn(Expiry) -> Carry, start: f64| self.parity.american(way_to, start, precision);
        let listed = |early: f64| {
            let steady = solve(&|expiry| self.with_yield(expiry, early), self.parity.expiry.forward);
            if !self.doubts_the_spot() {
                return steady;
            }
            prefer(solve(&|expiry| self.with_moved_spot(expiry, early), steady.carry.expiry.forward), steady)
        };
        let mut best = listed(0.0);
        let expiry = best.carry.expiry;
        if best.carry.dividends.len() > self.before.map_or(0, |carry| carry.dividends.len()) {
            // Textbook prices let a call be exercised until the ex-date. Real holders decide the evening before.
            best = prefer(best, listed(DAY));
        } else if self.hides_a_dividend(&self.with_yield(expiry, 0.0)) {
            let with_lag = |lag| solve(&|expiry| self.with_dividends(expiry, lag), expiry.forward);
            let usual_lag = self.regular_lag().unwrap_or(self.longest_lag() / 2);
            let paying = prefer(with_lag(usual_lag), self.best_lag(with_lag));
            best = if self.doubts_the_spot() { prefer(best, paying) } else { prefer(paying, best) };
        }
        best.carry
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
