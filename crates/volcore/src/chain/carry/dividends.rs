//! The search for dividends, from the nearest expiry outward.
//!
//! Dividends change prices too abruptly for a fit to find them from afar. But an expiry depends on none after it, so
//! each stretch between two expiries can be tried alone: without new dividends, with those that are due, and with others.

use super::curve::{BORROW, Chain, Curve, DAY, Origin, Payout, SPOT};
use super::errors;
use super::fit::{Effort, Fit, LEAST_DIVIDEND, glance};
use super::priors::QUARTER;
use super::probes::Evidence;
use crate::pricing::{Dividend, present_value};

const SEARCH: Effort = Effort { steps: (12, 40), iterations: 7, tolerance: 0.7, small_shift: 0.0 };
/// How fast, in a year, a shortfall drifts from its steady growth without any dividend.
const DRIFT: f64 = 1.5e-3;
/// A shortfall of this many standard errors needs explaining.
const NOTABLE: f64 = 2.5;
/// So do misses this large, in units of their noise.
const POOR_FIT: f64 = 0.8;
/// How far an ex-date strays from its rhythm.
const LEEWAY: f64 = 8.0 * DAY;
/// A dividend above this share of the spot is not expected to come again.
const SPECIAL: f64 = 0.04;

/// A curve for every expiry, and for each the variance, as a forward's, that rival sets of dividends leave.
pub fn search(chain: &Chain, start: Curve, expected: &[Dividend]) -> (Curve, Vec<f64>) {
    let mut search = Search { chain, expected, curve: start, anchor: None };
    let doubts = (0..chain.terms.len()).map(|index| search.extend(index)).collect();
    (search.curve, doubts)
}

struct Search<'a> {
    chain: &'a Chain<'a>,
    /// The dividends that earlier days foretell.
    expected: &'a [Dividend],
    /// Right as far as the search has come.
    curve: Curve,
    /// The expiry from which the next stretch starts, and the variance of its shortfall.
    anchor: Option<(usize, f64)>,
}

impl Search<'_> {
    /// Carries the curve on to an expiry, and returns the doubt that is left.
    fn extend(&mut self, index: usize) -> f64 {
        let term = self.chain.terms[index];
        let (start, level, variance) = self.anchor.map_or((0.0, 0.0, 1e-9), |(anchor, variance)| {
            (self.chain.terms[anchor].tau, self.curve.shortfalls[anchor], variance)
        });
        self.curve.shortfalls[index] = level + self.curve.shared[BORROW] * (term.tau - start);
        let due = self.due(start, term.tau);
        if term.evidence == Evidence::Nothing {
            return (present_value(&dividends(&due), 0.0) / self.chain.spot).powi(2);
        }
        let variance = variance + (DRIFT * (term.tau - start)).powi(2);
        let steady = self.curve.shortfalls[index];
        let before = self.curve.payouts.clone();
        let is_foreseen = self.has_rhythm() && due.iter().all(|payout| payout.dividend.time < term.tau - LEEWAY);
        if is_foreseen {
            self.curve.add(due.iter().copied());
        }
        let seen = glance(self.chain, &mut self.curve, index, SEARCH);
        let notable = LEAST_DIVIDEND.max(NOTABLE * (variance + seen.variance).sqrt());
        if (due.is_empty() || is_foreseen) && seen.shift.abs() < notable && seen.scatter < POOR_FIT {
            let gain = variance / (variance + seen.variance);
            self.curve.shortfalls[index] = steady + gain * seen.shift;
            // An expiry that could not have shown a dividend does not rule one out.
            if seen.variance < variance + (3.0 * LEAST_DIVIDEND).powi(2) {
                self.anchor = Some((index, gain * seen.variance));
            }
            return 0.0;
        }
        self.curve.payouts = before;
        let stretch = Stretch::new(self, index, start, notable);
        let mut trials = stretch.trials(&due);
        trials.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        let Some(best) = trials.first() else { return 0.0 };
        let doubt = errors::rivalry(&stretch.chain, &trials);
        self.adopt(index, &best.curve);
        self.anchor = Some((index, seen.variance));
        doubt
    }

    /// Whether a dividend has come when it was due.
    fn has_rhythm(&self) -> bool {
        self.curve.payouts.iter().any(|payout| matches!(payout.origin, Origin::Regular | Origin::Listed))
    }

    /// Takes a stretch's fit, and leaves the forwards before it where they are.
    fn adopt(&mut self, index: usize, fitted: &Curve) {
        let (chain, curve) = (self.chain, &mut self.curve);
        let forwards: Vec<_> = (0..index).map(|term| curve.forward(chain, term)).collect();
        let free = fitted.payouts.iter().filter(|payout| payout.origin != Origin::Settled);
        curve.payouts.retain(|payout| {
            let is_settled = |other: &Payout| other.origin == Origin::Settled && other.dividend == payout.dividend;
            payout.dividend.time > chain.terms[index].tau || fitted.payouts.iter().any(is_settled)
        });
        curve.add(free.copied());
        curve.shared = fitted.shared;
        forwards.into_iter().enumerate().for_each(|(term, forward)| curve.reach(chain, term, forward));
        for (at, term) in self.anchor.iter().map(|anchor| anchor.0).chain([index]).enumerate() {
            (curve.shortfalls[term], curve.vols[term]) = (fitted.shortfalls[at], fitted.vols[at].clone());
        }
    }

    /// The dividends that are due in a stretch or just beyond it: those that the last regular one's rhythm gives, or
    /// else those that earlier days foretell.
    fn due(&self, start: f64, end: f64) -> Vec<Payout> {
        let payouts = &self.curve.payouts;
        let is_small = |payout: &&Payout| payout.dividend.amount < SPECIAL * self.chain.spot;
        let last = payouts.iter().rfind(|payout| payout.origin == Origin::Regular);
        let last = last.or_else(|| payouts.iter().rfind(is_small)).map(|payout| payout.dividend);
        let next = |last: Dividend| {
            (1..).map(move |quarters| Dividend { time: last.time + f64::from(quarters) * QUARTER, ..last })
        };
        let coming: Box<dyn Iterator<Item = (Dividend, Origin)>> = match last {
            Some(last) => Box::new(next(last).map(|dividend| (dividend, Origin::Regular))),
            None => Box::new(self.expected.iter().map(|&dividend| (dividend, Origin::Expected(dividend)))),
        };
        let leeway = LEEWAY.min(DAY + 0.5 * (end - start));
        let near = coming.take_while(|(due, _)| due.time <= end + leeway).filter(|(due, _)| due.time > start - LEEWAY);
        let place = |(due, origin): (Dividend, Origin)| {
            let payout = self.chain.payout(Dividend { time: due.time.max(start + 1e-7).min(end), ..due }, origin);
            Payout { dividend: Dividend { time: due.time.max(payout.window.0), ..due }, ..payout }
        };
        near.map(place).collect()
    }
}

fn dividends(payouts: &[Payout]) -> Vec<Dividend> {
    payouts.iter().map(|payout| payout.dividend).collect()
}

/// An expiry and the one from which it is reached, as a chain of their own.
struct Stretch<'a> {
    whole: &'a Chain<'a>,
    chain: Chain<'a>,
    /// Without new dividends, and with the borrow so far.
    steady: Curve,
    start: f64,
    end: f64,
    /// A shortfall beyond the steady one that needs explaining.
    notable: f64,
    /// Whether a dividend has come when it was due.
    has_rhythm: bool,
}

impl<'a> Stretch<'a> {
    fn new(search: &Search<'a>, index: usize, start: f64, notable: f64) -> Self {
        let (whole, curve) = (search.chain, &search.curve);
        let indices: Vec<_> = search.anchor.iter().map(|anchor| anchor.0).chain([index]).collect();
        let spot = if search.anchor.is_some() { curve.spot() } else { whole.spot };
        let chain = Chain { spot, terms: indices.iter().map(|&term| whole.terms[term]).collect(), ..*whole };
        let end = whole.terms[index].tau;
        // The anchor's own dividends stay free, as one on its eve shows in full only now.
        let hold = |payout: &Payout| match payout.window.1 < start {
            true => Payout { origin: Origin::Settled, ..*payout },
            false => *payout,
        };
        let steady = Curve {
            shared: curve.shared,
            shortfalls: indices.iter().map(|&term| curve.shortfalls[term]).collect(),
            payouts: curve.payouts.iter().filter(|payout| payout.dividend.time <= end).map(hold).collect(),
            vols: indices.iter().map(|&term| curve.vols[term].clone()).collect(),
        };
        Self { whole, chain, steady, start, end, notable, has_rhythm: search.has_rhythm() }
    }

    fn last(&self) -> usize {
        self.chain.terms.len() - 1
    }

    /// Fits with each set of new dividends that is worth a trial.
    fn trials(&self, due: &[Payout]) -> Vec<Fit> {
        let mut trials = Vec::new();
        let surely_due = due.iter().filter(|payout| payout.dividend.time <= self.end + DAY).count();
        // What a missing dividend costs: more once the rhythm has held.
        let has_rhythm = self.has_rhythm;
        let attempt = |trials: &mut Vec<Fit>, curve: Curve| {
            let rival = trials.iter().map(|fit| fit.cost).fold(f64::INFINITY, f64::min);
            trials.extend(Fit::new(&self.chain, curve, SEARCH, rival).map(|mut fit| {
                let is_new = |payout: &&Payout| payout.dividend.time > self.start;
                let missing = surely_due.saturating_sub(fit.curve.payouts.iter().filter(is_new).count());
                fit.cost += if has_rhythm { 3.0 } else { 1.0 } * (missing as f64).sqrt();
                fit
            }));
        };
        let with = |payouts: &[Payout]| {
            let mut curve = self.steady.clone();
            let held = |payout: &Payout| Payout {
                dividend: Dividend { time: payout.dividend.time.min(self.end), ..payout.dividend },
                ..*payout
            };
            curve.add(payouts.iter().map(held));
            curve
        };
        let best = |trials: &[Fit]| (0..trials.len()).min_by(|&a, &b| trials[a].cost.total_cmp(&trials[b].cost));
        let is_explained = |trials: &[Fit]| best(trials).is_some_and(|best| self.is_explained(&trials[best]));

        // The last that is due may fall on either side of the expiry.
        let is_close = due.last().is_some_and(|last| last.dividend.time > self.end - LEEWAY);
        let mut counts = vec![surely_due];
        if is_close {
            counts.push(if surely_due < due.len() { due.len() } else { due.len() - 1 });
        }
        counts.iter().for_each(|&count| attempt(&mut trials, with(&due[..count])));
        if is_explained(&trials) && (self.has_rhythm || due.is_empty()) {
            return trials;
        }
        if !counts.contains(&0) {
            attempt(&mut trials, self.steady.clone());
        }
        // A dividend that was found alone in the stretch before may have been a borrow fee.
        let is_lone = |payout: &Payout| payout.origin == Origin::Implied;
        if self.steady.payouts.iter().any(is_lone) && !self.has_rhythm {
            let mut curve = self.steady.clone();
            curve.payouts.retain(|payout| !is_lone(payout));
            curve.reach(&self.chain, 0, self.steady.forward(&self.chain, 0));
            curve.shared[BORROW] = curve.shortfalls[0] / self.start;
            curve.shortfalls[1] = curve.shared[BORROW] * self.end;
            attempt(&mut trials, curve);
        }
        // A special dividend may hide a regular one, or the other way round.
        for _ in 0..2 {
            if is_explained(&trials) {
                break;
            }
            let Some(base) = best(&trials).map(|best| trials[best].curve.clone()) else { break };
            for curve in self.additions(&base, with(&due[..surely_due])) {
                attempt(&mut trials, curve);
            }
            let has_gained = best(&trials).is_some_and(|best| trials[best].curve.payouts.len() > base.payouts.len());
            if !has_gained {
                break;
            }
        }
        trials
    }

    /// Whether a fit leaves nothing for another dividend to mend.
    fn is_explained(&self, fit: &Fit) -> bool {
        let mut steady = self.steady.clone();
        steady.shared[SPOT] = steady.shared[SPOT].max(fit.curve.shared[SPOT]);
        steady.payouts.clone_from(&fit.curve.payouts);
        let excess = (steady.forward(&self.chain, self.last()) / fit.curve.forward(&self.chain, self.last())).ln();
        excess < self.notable && fit.scatter < POOR_FIT
    }

    /// Curves that take what `fitted` leaves of the forward's shortfall as one more dividend, early or late, or as
    /// quarterly ones. `regular` has the dividends that are due.
    fn additions(&self, fitted: &Curve, regular: Curve) -> Vec<Curve> {
        let (term, length) = (self.chain.terms[self.last()], self.end - self.start);
        let has_surprise = fitted.payouts.len() > regular.payouts.len();
        let mut base = regular;
        if has_surprise {
            base.payouts.clone_from(&fitted.payouts);
        }
        base.vols.clone_from(&fitted.vols);
        if self.start == 0.0 {
            // A dividend before the first expiry can pass for a stale spot, but calls are worth their exercise value.
            base.shared[SPOT] = base.shared[SPOT].max(fitted.shared[SPOT]).min(term.highest_spot().ln());
            if fitted.shortfalls[0] < 0.0 && term.highest_spot().is_finite() {
                base.shared[SPOT] = term.highest_spot().ln();
            }
        }
        let carry = base.carry(&self.chain, self.last());
        let forward = fitted.forward(&self.chain, self.last()).min(term.forward);
        let worth = carry.escrowed_spot() * (1.0 - forward / carry.expiry.forward);
        let worth = worth.max(self.notable.min(0.01) * carry.spot).min(0.5 * carry.escrowed_spot());

        let mut dates: Vec<Vec<f64>> = Vec::new();
        let lags: &[f64] = if length < 10.0 * DAY {
            &[0.3]
        } else if length < 0.5 * QUARTER {
            &[0.1, 0.7]
        } else {
            &[0.04, 0.4, 0.85]
        };
        dates.extend(lags.iter().map(|lag| vec![self.end - lag * length]));
        let is_regular = |payout: &Payout| payout.dividend.amount < SPECIAL * carry.spot;
        if length > 1.1 * QUARTER
            && (self.start < QUARTER || !base.payouts.iter().any(is_regular))
            && !base.payouts.iter().any(|payout| payout.origin == Origin::Regular)
        {
            let quarterly = |lag: f64| {
                let times = (0..).map(|back| self.end - (lag + f64::from(back)) * QUARTER);
                times.take_while(|&time| time > self.start).collect::<Vec<_>>()
            };
            dates.extend([0.1, 0.45, 0.8].map(quarterly).into_iter().filter(|times| times.len() > 1));
        }
        let add = |times: Vec<f64>| {
            let mut added: Vec<_> = times.into_iter().map(|time| Dividend { time, amount: 1.0 }).collect();
            let amount = worth / present_value(&added, carry.growth());
            added.iter_mut().for_each(|dividend| dividend.amount = amount);
            let mut curve = base.clone();
            let origins = [Origin::Implied].into_iter().chain(std::iter::repeat(Origin::Regular));
            curve.add(
                added.into_iter().rev().zip(origins).map(|(dividend, origin)| self.whole.payout(dividend, origin)),
            );
            curve
        };
        dates.into_iter().map(add).collect()
    }
}
