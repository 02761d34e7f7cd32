//! What a fit leaves in doubt.

use super::curve::{BORROW, Chain, Curve, DAY, Origin, Payout, RATE, RATE_SLOPE, SPOT};
use super::fit::Fit;
use super::probes::{Probe, Term};
use super::reading::forward_slopes;

/// A vol that is off by less than this is right.
const VOL_TOLERANCE: f64 = 1e-3;
/// The delta of an option near the money, which turns an error in its price into one in the forward.
const USUAL_DELTA: f64 = 0.5;

/// Standard errors. Those of the spot and the forwards are shares of them.
pub struct Errors {
    /// For each expiry. It is no less than the error of a forward that would move prices near the money as far as
    /// doubt about early exercise does.
    pub forwards: Vec<f64>,
    pub spot: f64,
    pub borrow: f64,
    pub rate: f64,
    /// How far the rate's error moves a vol near the money, over the larger of its half spread and `VOL_TOLERANCE`.
    pub rate_effect: f64,
    /// Whether the first dividend that was not listed is beyond doubt, in size and in date.
    pub shows_dividend: bool,
}

/// `doubts` are the variances that rival sets of dividends leave.
pub fn of(chain: &Chain, best: &Fit, doubts: &[f64]) -> Errors {
    let mut posterior = best.posterior.clone();
    posterior.allow_for_other_tiers(&best.priors);
    posterior.release(&[SPOT, RATE, BORROW]);
    let error = |place: usize| posterior.variance(&[(place, 1.0)]).sqrt();
    let rate = if chain.implies_rate { error(RATE) } else { 0.0 };
    let first_found = best.curve.payouts.iter().position(|payout| payout.origin != Origin::Listed);
    let shows_dividend = first_found.is_some_and(|index| {
        let (Payout { dividend, origin, .. }, place) = (best.curve.payouts[index], best.curve.amount_place(index));
        let doubt = doubts[chain.terms.partition_point(|term| term.tau < dividend.time)].sqrt() * chain.spot;
        origin == Origin::Implied && error(place).max(doubt) < 0.2 * dividend.amount && error(place + 1) < 5.0 * DAY
    });
    let mut errors = Errors {
        forwards: Vec::new(),
        spot: error(SPOT),
        borrow: error(BORROW),
        rate,
        rate_effect: 0.0,
        shows_dividend,
    };
    for (index, (term, reading)) in chain.terms.iter().zip(&best.readings).enumerate() {
        let carry = best.curve.carry(chain, index);
        let forward = carry.expiry.forward;
        let terms = |slopes: &[f64]| -> Vec<_> { reading.places.iter().copied().zip(slopes.iter().copied()).collect() };
        let mut variance = posterior.variance(&terms(&forward_slopes(chain, &carry)));
        for at in nearest_outside(term, forward) {
            let slopes = terms(&reading.probes[at * reading.width() + 1..][..reading.places.len()]);
            variance = variance.max(posterior.variance(&slopes) / (USUAL_DELTA * forward).powi(2));
            if chain.implies_rate {
                let rate = [(RATE, 1.0), (RATE_SLOPE, Curve::slope_share(term.tau))];
                let shift = posterior.covariance(&slopes, &rate).abs() / posterior.variance(&rate).sqrt();
                // A quote without a spread is as good as the chain's others agree.
                let Probe { half_spread, noise, .. } = term.probes[at];
                let spread = if half_spread > 0.0 { half_spread } else { 2.0 * best.scatter * noise };
                let tolerance = spread.max(VOL_TOLERANCE * reading.vegas[at]);
                errors.rate_effect = errors.rate_effect.max(shift / tolerance);
            }
        }
        errors.forwards.push((variance + doubts.get(index).unwrap_or(&0.0)).sqrt().min(1.0));
    }
    errors
}

/// The variance, as a forward's, that rival fits leave at an expiry. The best comes first.
pub fn rivalry(chain: &Chain, fits: &[Fit], term: usize) -> f64 {
    let best = &fits[0];
    let forward = best.curve.forward(chain, term);
    let distance = |rival: &Fit| {
        let moved =
            |at: usize| best.readings[term].vegas[at] * (rival.curve.vols[term][at] - best.curve.vols[term][at]);
        let prices = nearest_outside(chain.terms[term], forward).map(|at| moved(at).abs() / (USUAL_DELTA * forward));
        prices.fold((rival.curve.forward(chain, term) / forward).ln().abs(), f64::max)
    };
    let odds = |fit: &Fit| (best.cost - fit.cost).exp();
    fits.iter().map(|fit| odds(fit) * distance(fit).powi(2)).sum::<f64>() / fits.iter().map(odds).sum::<f64>()
}

/// The dearest probe out of the money on each side.
fn nearest_outside(term: &Term, forward: f64) -> impl Iterator<Item = usize> {
    [true, false].into_iter().filter_map(move |is_call| {
        let is_outside = |&at: &usize| {
            let contract = term.probes[at].contract;
            contract.is_call == is_call && contract.payoff(forward) == 0.0
        };
        (0..term.probes.len()).filter(is_outside).max_by(|&a, &b| term.probes[a].mid.total_cmp(&term.probes[b].mid))
    })
}
