//! The trials of one stretch between two expiries: which sets of new dividends to fit, and from where to start.

use super::curve::{BORROW, Chain, Curve, DAY, Origin, Payout, SPOT};
use super::dividends::{LEEWAY, POOR_FIT, SEARCH, SPECIAL, Search};
use super::fit::Fit;
use super::priors::QUARTER;
use crate::pricing::{Dividend, present_value};

/// An expiry and the one from which it is reached, as a chain of their own.
pub struct Stretch<'a> {
    whole: &'a Chain<'a>,
    pub chain: Chain<'a>,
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
    pub fn new(search: &Search<'a>, index: usize, start: f64, notable: f64) -> Self {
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

    pub fn last(&self) -> usize {
        self.chain.terms.len() - 1
    }

    /// Fits with each set of new dividends that is worth a trial.
    pub fn trials(&self, due: &[Payout]) -> Vec<Fit> {
        let mut trials = Vec::new();
        let due_by = |time: f64| due.iter().filter(|payout| payout.dividend.time <= time).count();
        let (likely_due, surely_due) = (due_by(self.end + 0.5 * DAY), due_by(self.end - 3.0 * DAY));
        let attempt = |trials: &mut Vec<Fit>, curve: Curve| {
            let rival = trials.iter().map(|fit| fit.cost).fold(f64::INFINITY, f64::min);
            trials.extend(Fit::new(&self.chain, curve, SEARCH, rival).map(|mut fit| {
                let is_new = |payout: &&Payout| payout.dividend.time > self.start;
                let missing = surely_due.saturating_sub(fit.curve.payouts.iter().filter(is_new).count());
                // A dividend that fails to come is a surprise, and more so once the rhythm has held.
                fit.cost += if self.has_rhythm { 3.0 } else { 1.0 } * (missing as f64).sqrt();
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
        let mut counts = vec![likely_due];
        if is_close {
            counts.push(if likely_due < due.len() { due.len() } else { due.len() - 1 });
        }
        counts.iter().for_each(|&count| attempt(&mut trials, with(&due[..count])));
        if is_explained(&trials) && (self.has_rhythm || due.is_empty()) {
            return trials;
        }
        if !counts.contains(&0) {
            attempt(&mut trials, self.steady.clone());
        }
        self.revisions(with(&due[..likely_due])).for_each(|curve| attempt(&mut trials, curve));
        // A special dividend may hide a regular one, or the other way round.
        for round in 0..2 {
            if is_explained(&trials) {
                break;
            }
            let Some(fitted) = best(&trials).map(|best| trials[best].curve.clone()) else { break };
            let base = self.base(&fitted, with(&due[..likely_due]));
            // From a spot that is too low, a fit cannot see what a fee would do.
            if round == 0 && self.start == 0.0 && base.spot() > fitted.spot() * (1.0 + self.notable) {
                let mut curve = base.clone();
                curve.reach(&self.chain, 0, fitted.forward(&self.chain, 0));
                curve.shared[BORROW] = curve.shortfalls[0] / self.end;
                attempt(&mut trials, curve);
            }
            for curve in self.additions(&base, &fitted) {
                attempt(&mut trials, curve);
            }
            let has_gained = best(&trials).is_some_and(|best| trials[best].curve.payouts.len() > fitted.payouts.len());
            if !has_gained {
                break;
            }
        }
        trials
    }

    /// Second thoughts on the stretch before: its last dividend may belong just inside this one, and one that was found
    /// alone may have been a borrow fee. `regular` has the dividends that are due.
    fn revisions(&self, mut regular: Curve) -> impl Iterator<Item = Curve> {
        let is_on_edge = |payout: &Payout| !payout.has_known_amount() && payout.dividend.time > self.start - 3.0 * DAY;
        let later = self.steady.payouts.iter().position(is_on_edge).map(|index| {
            let Payout { dividend, origin, .. } = regular.payouts.remove(index);
            let time = (self.start + DAY).min(self.end);
            regular.add([self.whole.payout(Dividend { time, ..dividend }, origin)]);
            regular
        });
        let is_lone = |payout: &Payout| payout.origin == Origin::Implied;
        let as_fee = (self.steady.payouts.iter().any(is_lone) && !self.has_rhythm).then(|| {
            let mut curve = self.steady.clone();
            curve.payouts.retain(|payout| !is_lone(payout));
            curve.reach(&self.chain, 0, self.steady.forward(&self.chain, 0));
            self.go_on_steadily(&mut curve);
            curve
        });
        later.into_iter().chain(as_fee)
    }

    /// Takes the shortfall at the stretch's start as a steady borrow, which goes on to its end.
    fn go_on_steadily(&self, curve: &mut Curve) {
        curve.shared[BORROW] = curve.shortfalls[0] / self.start;
        curve.shortfalls[1] = curve.shared[BORROW] * self.end;
    }

    /// Whether a fit leaves nothing for another dividend to mend.
    fn is_explained(&self, fit: &Fit) -> bool {
        let mut steady = self.steady.clone();
        let stated = self.chain.spot.min(self.chain.terms[0].highest_spot());
        steady.shared[SPOT] = stated.ln().max(fit.curve.shared[SPOT]);
        steady.payouts.clone_from(&fit.curve.payouts);
        let excess = (steady.forward(&self.chain, self.last()) / fit.curve.forward(&self.chain, self.last())).ln();
        excess < self.notable && fit.scatter < POOR_FIT
    }

    /// The curve to which a dividend is added: `fitted`, with the dividends that are due and with a steady borrow.
    fn base(&self, fitted: &Curve, regular: Curve) -> Curve {
        let old = |curve: &Curve| curve.payouts.iter().filter(|payout| payout.dividend.time <= self.start).count();
        let mut base = regular;
        if old(fitted) < old(&base) {
            base = fitted.clone();
            self.go_on_steadily(&mut base);
        } else if fitted.payouts.len() > base.payouts.len() {
            base.payouts.clone_from(&fitted.payouts);
        }
        base.vols.clone_from(&fitted.vols);
        if self.start == 0.0 {
            // What comes before the first expiry can pass for a stale spot, but calls are worth their exercise value.
            let highest = self.chain.terms[0].highest_spot();
            let is_too_low = fitted.shortfalls[0] < 0.0 && highest.is_finite();
            base.shared[SPOT] = if is_too_low { highest } else { self.chain.spot.max(fitted.spot()).min(highest) }.ln();
        }
        base
    }

    /// Curves that take what `base` leaves of the forward's shortfall as one more dividend, early or late, or as
    /// quarterly ones.
    fn additions(&self, base: &Curve, fitted: &Curve) -> Vec<Curve> {
        let (term, length) = (self.chain.terms[self.last()], self.end - self.start);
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
