//! The likeliest curve near a given one, by Gauss and Newton's method, and how well it explains the chain.

use super::curve::{BORROW, Chain, Curve, DAY, Origin, RATE, SPOT};
use super::misses::{own_steps, weigh};
use super::posterior::Posterior;
use super::priors::{Prior, priors};
use super::probes::Term;
use super::reading::Reading;
use crate::pricing::Carry;

/// An implied dividend below this share of the spot is noise or financing.
pub const LEAST_DIVIDEND: f64 = 3e-4;

/// The range of a rate that is implied, and of a steady borrow.
const RATES: (f64, f64) = (-0.02, 0.6);
const BORROWS: (f64, f64) = (-0.2, 10.0);

/// How much more than its rival a fit may cost, beyond what its pace could make up, before it is given up.
const HOPELESS: f64 = 8.0;

/// How much work a fit may do.
#[derive(Clone, Copy)]
pub struct Effort {
    /// The fewest and the most lattice steps.
    pub steps: (usize, usize),
    /// A factor on the steps that the probes' noise calls for, and on the most.
    pub fineness: f64,
    pub iterations: usize,
    /// The fit ends with a step that moves the equations by less than this, in units of their scatter.
    pub tolerance: f64,
    /// Or with one that moves no forward by more than this many of its standard deviations.
    pub small_shift: f64,
}

impl Effort {
    /// The same job's effort on a chain. A delicate one gets more iterations.
    fn on(self, chain: &Chain) -> Self {
        if chain.is_delicate {
            Self { iterations: 2 * self.iterations, tolerance: 0.4 * self.tolerance, ..self }
        } else {
            self
        }
    }
}

pub struct Fit {
    pub curve: Curve,
    /// Minus the logarithm of the evidence for the curve's set of dividends (Laplace's approximation).
    pub cost: f64,
    /// The size of a typical miss, in units of its noise.
    pub scatter: f64,
    /// Of the last step, which the curve has taken.
    pub posterior: Posterior,
    pub priors: Vec<Prior>,
    pub readings: Vec<Reading>,
    pub weights: Vec<f64>,
}

impl Fit {
    /// None if the curve leaves no positive forward, or the equations have no solution. It gives up once it
    /// is plain that it will cost more than a `rival`.
    pub fn new(chain: &Chain, mut curve: Curve, effort: Effort, rival: f64) -> Option<Self> {
        let (mut best, mut weights, mut reach) = (None::<Self>, None, Reach::new(&curve));
        let (mut last_cost, effort) = (f64::INFINITY, effort.on(chain));
        for _ in 0..effort.iterations {
            let Some((mut fit, moved)) = step(chain, curve, weights.take(), &reach, effort) else { break };
            curve = without_faded_dividends(chain, &fit.curve);
            if curve.payouts.len() < fit.curve.payouts.len() {
                reach = Reach::new(&curve);
            } else if fit.has_converged(chain, moved, effort) {
                return Some(fit);
            } else {
                reach.narrow(&fit);
            }
            let is_beaten = fit.cost - rival > HOPELESS + 3.0 * (last_cost - fit.cost).max(0.0);
            (last_cost, weights) = (fit.cost, Some(fit.weights.clone()));
            // The step's cost is only foretold, and the longer the step the less that can be believed.
            fit.cost += 0.5 * fit.weights.len() as f64 * (moved * moved / 4.0).ln_1p();
            if best.as_ref().is_none_or(|best| fit.cost < best.cost) {
                best = Some(fit);
            }
            if is_beaten {
                break;
            }
        }
        best
    }

    fn has_converged(&self, chain: &Chain, moved: f64, effort: Effort) -> bool {
        let step = &self.posterior.mean;
        let is_small = |(index, term): (usize, &&Term)| {
            step[SPOT].abs() + step[Curve::shortfall_place(index)].abs() < effort.small_shift * term.deviation
        };
        // Only the longest expiries feel the rate, so `moved` would hide its step.
        let has_rate = step[RATE].abs() * chain.terms[chain.terms.len() - 1].tau < 2e-3;
        has_rate && (moved < effort.tolerance || chain.terms.iter().enumerate().all(is_small))
    }
}

/// The same forwards, without the implied dividends that have shrunk to nothing.
fn without_faded_dividends(chain: &Chain, fitted: &Curve) -> Curve {
    let mut curve = fitted.clone();
    curve
        .payouts
        .retain(|payout| payout.has_known_amount() || payout.dividend.amount > 0.5 * LEAST_DIVIDEND * chain.spot);
    if curve.payouts.len() < fitted.payouts.len() {
        (0..chain.terms.len()).for_each(|term| curve.reach(chain, term, fitted.forward(chain, term)));
    }
    curve
}

/// For each dividend: how far its date may move in one step, and how it moved in the last.
struct Reach(Vec<(f64, f64)>);

impl Reach {
    fn new(curve: &Curve) -> Self {
        Self(curve.payouts.iter().map(|payout| (20.0 * DAY + 0.2 * (payout.window.1 - payout.window.0), 0.0)).collect())
    }

    /// A date that swings to and fro has a kink between, and closes in on it by halves.
    fn narrow(&mut self, fit: &Fit) {
        for (index, (reach, last)) in self.0.iter_mut().enumerate() {
            let step = fit.posterior.mean[fit.curve.amount_place(index) + 1];
            if step * *last < 0.0 {
                *reach = 0.5 * step.abs().min(*reach);
            }
            *last = step;
        }
    }
}

/// One step, and how far it moves a typical equation.
fn step(
    chain: &Chain,
    mut curve: Curve,
    weights: Option<Vec<f64>>,
    reach: &Reach,
    effort: Effort,
) -> Option<(Fit, f64)> {
    let last = curve.carry(chain, chain.terms.len() - 1);
    if !(last.expiry.forward > 0.0 && curve.shortfalls.iter().all(|shortfall| shortfall.abs() < 20.0)) {
        return None;
    }
    let read = |index: usize| Reading::new(chain, &curve, index, |carry| lattice_steps(chain, index, carry, effort));
    let readings: Vec<_> = (0..chain.terms.len()).map(read).collect();
    let (priors, values) = (priors(chain, &curve), curve.values());
    let solve = |weights: &[f64]| Posterior::new(&readings, weights, &priors, &values, chain.settings.level);
    let misses = |step: &[f64]| -> Vec<f64> {
        readings.iter().flat_map(|reading| reading.misses(&reading.equations, step)).collect()
    };
    let weights = weights.unwrap_or_else(|| {
        let first = weigh(chain, &misses(&own_steps(&readings, values.len()))).0;
        weigh(chain, &misses(&solve(&first).mean)).0
    });
    let mut posterior = solve(&weights);
    posterior.choose_tiers(&priors);
    if confine(chain, &curve, reach, &mut posterior) {
        posterior.choose_tiers(&priors);
        confine(chain, &curve, reach, &mut posterior);
    }

    let (before, after) = (misses(&vec![0.0; values.len()]), misses(&posterior.mean));
    let (next_weights, scatter, misfit) = weigh(chain, &after);
    let change: f64 = (0..after.len()).map(|at| next_weights[at] * (after[at] - before[at]).powi(2)).sum();
    // New weights move the next step as surely as a new curve does.
    let reweighing: f64 =
        (0..after.len()).map(|at| (next_weights[at].sqrt() - weights[at].sqrt()).powi(2) * after[at].powi(2)).sum();
    let moved = ((change + reweighing) / after.len().max(1) as f64).sqrt() * scatter.max(1.0);
    // The volume was worked out under the old weights.
    let rescaling = (next_weights.iter().sum::<f64>() / weights.iter().sum::<f64>()).ln();
    let cost =
        misfit + posterior.cost(&priors) + if after.is_empty() { 0.0 } else { 0.25 * values.len() as f64 * rescaling };
    for ((reading, term), vols) in readings.iter().zip(&chain.terms).zip(&mut curve.vols) {
        reading.move_vols(term, &posterior.mean, vols);
    }
    curve.advance(&posterior.mean);
    let is_sound = cost.is_finite() && curve.forward(chain, chain.terms.len() - 1) > 0.0;
    is_sound.then_some((Fit { curve, cost, scatter, posterior, priors, readings, weights: next_weights }, moved))
}

/// Enough steps to keep the lattice's error well below the probes' noise. None if no premium could show through it.
pub fn lattice_steps(chain: &Chain, index: usize, carry: &Carry, effort: Effort) -> Option<usize> {
    let expiry = carry.expiry;
    let noise = chain.terms[index].probes.iter().map(|probe| probe.noise).fold(f64::INFINITY, f64::min);
    let interest = expiry.rate * expiry.tau;
    let gain = interest.abs() * expiry.forward + (carry.spot - expiry.forward * (1.0 - interest)).abs();
    let pace = (carry.growth() * expiry.tau / chain.terms[index].deviation).powi(2);
    let most = effort.steps.1 as f64 * (1.0 + 0.1 * pace).min(4.0);
    let steps = (effort.fineness * (3.0 * (gain / noise * (1.0 + pace)).sqrt()).min(most)).max(effort.steps.0 as f64);
    (gain > 0.3 * noise).then_some(2 * (0.5 * steps) as usize)
}

/// Keeps a step within what is possible, and within the range in which the equations are nearly linear. Returns
/// whether it had to.
fn confine(chain: &Chain, curve: &Curve, reach: &Reach, posterior: &mut Posterior) -> bool {
    let mut pass = || {
        let mut has_moved = posterior.confine(SPOT, -0.3, 0.3);
        let rate = curve.shared[RATE];
        has_moved |= posterior.confine(RATE, (RATES.0 - rate).max(-0.1), (RATES.1 - rate).min(0.1));
        has_moved |= posterior.confine(BORROW, BORROWS.0 - curve.shared[BORROW], BORROWS.1 - curve.shared[BORROW]);
        for term in 0..chain.terms.len() {
            has_moved |= posterior.confine(Curve::shortfall_place(term), -0.7, 0.7);
        }
        for (index, (payout, (reach, _))) in curve.payouts.iter().zip(&reach.0).enumerate() {
            let (place, (start, end), paid) = (curve.amount_place(index), payout.window, payout.dividend);
            if payout.origin == Origin::Settled {
                continue;
            }
            has_moved |= posterior.confine(place, -paid.amount, paid.amount + 0.02 * chain.spot);
            // Near an expiry a day matters as much as a week does further off.
            let reach = reach.min(3.0 * DAY + end - paid.time);
            has_moved |= posterior.confine(place + 1, (start - paid.time).max(-reach), (end - paid.time).min(reach));
        }
        has_moved
    };
    (0..3).take_while(|_| pass()).count() > 0
}
