//! The search for dividends, from the nearest expiry outward.
//!
//! Dividends change prices too abruptly for a fit to find them from afar. But an expiry depends on none after it, so
//! each stretch between two expiries can be tried alone: without new dividends, with those that are due, and with others.

use super::curve::{BORROW, Chain, Curve, DAY, Origin, Payout, SPOT};
use super::errors;
use super::fit::{Effort, LEAST_DIVIDEND, lattice_steps};
use super::misses::{Glance, glance};
use super::priors::QUARTER;
use super::probes::Evidence;
use super::reading::Reading;
use super::stretch::Stretch;
use crate::pricing::Dividend;

pub const SEARCH: Effort = Effort { steps: (12, 40), fineness: 1.0, iterations: 7, tolerance: 0.7, small_shift: 0.0 };
/// How fast, in a year, a shortfall drifts from its steady growth without any dividend.
const DRIFT: f64 = 1.5e-3;
/// A shortfall of this many standard errors needs explaining.
const NOTABLE: f64 = 2.5;
/// So do misses this large, in units of their noise.
pub const POOR_FIT: f64 = 0.8;
/// How far an ex-date strays from its rhythm.
pub const LEEWAY: f64 = 8.0 * DAY;
/// A dividend above this share of the spot is not expected to come again.
pub const SPECIAL: f64 = 0.04;

/// A curve for every expiry, and for each the variance, as a forward's, that rival sets of dividends leave.
pub fn search(chain: &Chain, start: Curve, expected: Option<Dividend>) -> (Curve, Vec<f64>) {
    let mut search = Search { chain, expected, curve: start, anchor: None };
    let doubts = (0..chain.terms.len()).map(|index| search.extend(index)).collect();
    (search.curve, doubts)
}

pub struct Search<'a> {
    pub chain: &'a Chain<'a>,
    /// The next dividend, as earlier days foretell it.
    expected: Option<Dividend>,
    /// Right as far as the search has come.
    pub curve: Curve,
    /// The expiry from which the next stretch starts, and the variance of its shortfall.
    pub anchor: Option<(usize, f64)>,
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
            let paid: f64 = due.iter().map(|payout| payout.dividend.amount).sum();
            self.curve.add(due.into_iter().filter(|payout| payout.dividend.time <= term.tau));
            return (0.5 * paid / self.chain.spot).powi(2);
        }
        let variance = variance + (DRIFT * (term.tau - start)).powi(2);
        let steady = self.curve.shortfalls[index];
        let before = self.curve.payouts.clone();
        let is_foreseen = self.has_rhythm() && due.iter().all(|payout| payout.dividend.time < term.tau - LEEWAY);
        if is_foreseen {
            self.curve.add(due.iter().copied());
        }
        let seen = self.glance(index);
        let notable = LEAST_DIVIDEND.max(NOTABLE * (variance + seen.variance).sqrt());
        let lacks =
            if index == 0 { self.chain.spot.min(term.highest_spot()).ln() - self.curve.shared[SPOT] } else { 0.0 };
        if (due.is_empty() || is_foreseen) && lacks < notable && seen.shift.abs() < notable && seen.scatter < POOR_FIT {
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
        let doubt = errors::rivalry(&stretch.chain, &trials, stretch.last());
        self.adopt(index, &best.curve);
        self.anchor = Some((index, seen.variance));
        doubt
    }

    /// What an expiry's quotes say of the curve so far. This also gives its probes their first vols.
    fn glance(&mut self, index: usize) -> Glance {
        let (chain, curve) = (self.chain, &mut self.curve);
        curve.vols[index] = chain.terms[index].first_vols(&curve.carry(chain, index), chain.settings.level);
        let reading = Reading::new(chain, curve, index, |carry| lattice_steps(chain, index, carry, SEARCH));
        let no_step = vec![0.0; curve.unknowns()];
        reading.move_vols(chain.terms[index], &no_step, &mut curve.vols[index]);
        glance(&reading, no_step.len())
    }

    /// Whether a dividend has come when it was due.
    pub fn has_rhythm(&self) -> bool {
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
        let expected = self.expected.filter(|_| last.is_none());
        let later = last.or(expected).into_iter().flat_map(|last| {
            (1..).map(move |quarters| Dividend { time: last.time + f64::from(quarters) * QUARTER, ..last })
        });
        let first = expected.map(|dividend| (dividend, Origin::Expected(dividend)));
        let coming = first.into_iter().chain(later.map(|dividend| (dividend, Origin::Regular)));
        let leeway = LEEWAY.min(DAY + 0.5 * (end - start));
        let near = coming.take_while(|(due, _)| due.time <= end + leeway).filter(|(due, _)| due.time > start - LEEWAY);
        let place = |(due, origin): (Dividend, Origin)| {
            let payout = self.chain.payout(Dividend { time: due.time.max(start + 1e-7).min(end), ..due }, origin);
            Payout { dividend: Dividend { time: due.time.max(payout.window.0), ..due }, ..payout }
        };
        near.map(place).collect()
    }
}
