//! The likeliest curve near a given one, by Gauss and Newton's method, and how well it explains the chain.

use super::curve::{BORROW, Chain, Curve, DAY, Origin, Payout, RATE, SPOT};
use super::posterior::Posterior;
use super::priors::priors;
use super::probes::{Evidence, SMILE_TERMS};
use super::reading::Reading;
use crate::pricing::Carry;
use crate::robust::{self, DEVIATIONS_PER_MEDIAN};

/// Misses follow Student's distribution with this many degrees of freedom, so that a bad quote is outvoted.
const FREEDOM: f64 = 4.0;
/// Mids often agree far better than their spreads suggest. They are believed down to this share of their noise.
const LEAST_SCATTER: f64 = 0.2;
/// The belief that misses are as large as their noise counts as this many equations.
const SCATTER_BELIEF: f64 = 1.0;
/// An implied dividend below this share of the spot is noise or financing.
pub const LEAST_DIVIDEND: f64 = 3e-4;

/// The range of a rate that is implied, and of a steady borrow.
const RATES: (f64, f64) = (-0.02, 0.6);
const BORROWS: (f64, f64) = (-0.2, 10.0);

/// How much work a fit may do.
#[derive(Clone, Copy)]
pub struct Effort {
    /// The fewest and the most lattice steps.
    pub steps: (usize, usize),
    pub iterations: usize,
    /// The fit ends with a step that moves the equations by less than this, in units of their scatter.
    pub tolerance: f64,
    /// Or with one that moves no forward by more than this many of its standard deviations.
    pub small_shift: f64,
}

pub struct Fit {
    pub curve: Curve,
    /// Minus the logarithm of the evidence for the curve's set of dividends (Laplace's approximation).
    pub cost: f64,
    /// The size of a typical miss, in units of its noise.
    pub scatter: f64,
    /// Of the last step, which the curve has taken.
    pub posterior: Posterior,
    pub readings: Vec<Reading>,
    pub weights: Vec<f64>,
}

impl Fit {
    /// None if the curve leaves no positive forward, or the equations have no solution. It gives up once it
    /// is plain that it will cost more than a `rival`.
    pub fn new(chain: &Chain, mut curve: Curve, effort: Effort, rival: f64) -> Option<Self> {
        let (mut best, mut weights, mut last_step) = (None::<Self>, None, Vec::new());
        let full_reach = |payout: &Payout| 20.0 * DAY + 0.2 * (payout.window.1 - payout.window.0);
        let mut reach: Vec<_> = curve.payouts.iter().map(full_reach).collect();
        let mut last_cost = f64::INFINITY;
        for _ in 0..effort.iterations {
            let Some((mut fit, moved)) = step(chain, curve, weights.take(), &reach, effort) else { break };
            // A date that swings to and fro has a kink between, and closes in on it by halves.
            for (index, reach) in reach.iter_mut().enumerate() {
                let place = fit.curve.amount_place(index) + 1;
                if last_step.get(place).is_some_and(|last| last * fit.posterior.mean[place] < 0.0) {
                    *reach = 0.5 * fit.posterior.mean[place].abs().min(*reach);
                }
            }
            (curve, last_step) = (fit.curve.clone(), fit.posterior.mean.clone());
            let count = curve.payouts.len();
            let is_paid = |amount: f64| amount > 0.5 * LEAST_DIVIDEND * chain.spot;
            curve.payouts.retain(|payout| payout.has_known_amount() || is_paid(payout.dividend.amount));
            let has_lost_one = curve.payouts.len() < count;
            if has_lost_one {
                (0..chain.terms.len()).for_each(|term| curve.reach(chain, term, fit.curve.forward(chain, term)));
                (reach, last_step) = (curve.payouts.iter().map(full_reach).collect(), Vec::new());
            }
            let shift =
                |term: usize| fit.posterior.mean[SPOT].abs() + fit.posterior.mean[Curve::shortfall_place(term)].abs();
            let is_small =
                (0..chain.terms.len()).all(|term| shift(term) < effort.small_shift * chain.terms[term].deviation);
            if (moved < effort.tolerance || is_small) && !has_lost_one {
                return Some(fit);
            }
            let is_beaten = fit.cost - rival > 2.0 + 3.0 * (last_cost - fit.cost).max(0.0);
            last_cost = fit.cost;
            // The step's cost is only foretold, and the longer the step the less that can be believed.
            fit.cost += 0.5 * fit.weights.len() as f64 * (moved * moved / 4.0).ln_1p();
            weights = Some(fit.weights.clone());
            if best.as_ref().is_none_or(|best| fit.cost < best.cost) {
                best = Some(fit);
            }
            if is_beaten {
                break;
            }
        }
        best
    }
}

/// What one expiry's own quotes say of a curve, at first sight.
pub struct Glance {
    /// How far they would move its shortfall, and the variance of that.
    pub shift: f64,
    pub variance: f64,
    /// The typical miss that is left, in units of its noise.
    pub scatter: f64,
}

/// Also gives the expiry's probes their first vols.
pub fn glance(chain: &Chain, curve: &mut Curve, index: usize, effort: Effort) -> Glance {
    let term = chain.terms[index];
    curve.vols[index] = term.first_vols(&curve.carry(chain, index).expiry, chain.settings.level);
    let reading = Reading::new(chain, curve, index, |carry| lattice_steps(chain, index, carry, effort));
    let mut step = own_steps(std::slice::from_ref(&reading), curve.unknowns());
    let (mut pull, mut precision, mut squares, mut count) = (0.0, 1e-9, 0.0, 0.0);
    let slopes = reading.equations.iter().skip(1).step_by(reading.width());
    for (slope, miss) in slopes.zip(reading.misses(&reading.equations, &step)) {
        let weight = (FREEDOM + 1.0) / (FREEDOM + miss * miss);
        (pull, precision) = (pull + weight * slope * miss, precision + weight * slope * slope);
        (squares, count) = (squares + weight * miss * miss, count + 1.0);
    }
    let (shift, scatter) = (step[reading.places[0]] + pull / precision, (squares / count).sqrt());
    step[reading.places[0]] = 0.0;
    reading.move_vols(term, &step, &mut curve.vols[index]);
    let believed = (squares + SCATTER_BELIEF) / (count + SCATTER_BELIEF);
    Glance { shift, variance: believed / precision, scatter }
}

/// One step, and how far it moves a typical equation.
fn step(
    chain: &Chain,
    mut curve: Curve,
    weights: Option<Vec<f64>>,
    reach: &[f64],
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
    is_sound.then_some((Fit { curve, cost, scatter, posterior, readings, weights: next_weights }, moved))
}

/// Enough steps to keep the lattice's error well below the probes' noise. None if no premium could show through it.
fn lattice_steps(chain: &Chain, index: usize, carry: &Carry, effort: Effort) -> Option<usize> {
    let expiry = carry.expiry;
    let noise = chain.terms[index].probes.iter().map(|probe| probe.noise).fold(f64::INFINITY, f64::min);
    let interest = expiry.rate * expiry.tau;
    let gain = interest.abs() * expiry.forward + (carry.spot - expiry.forward * (1.0 - interest)).abs();
    let pace = (carry.growth() * expiry.tau / chain.terms[index].deviation).powi(2);
    let most = effort.steps.1 as f64 * (1.0 + 0.1 * pace).min(4.0);
    let steps = (3.0 * (gain / noise * (1.0 + pace)).sqrt()).min(most).max(effort.steps.0 as f64);
    (gain > 0.3 * noise).then_some(2 * (0.5 * steps) as usize)
}

/// A step that moves each expiry's forward to the middle of what its equations ask for, however wild a few are.
fn own_steps(readings: &[Reading], unknowns: usize) -> Vec<f64> {
    let mut step = vec![0.0; unknowns];
    for reading in readings {
        let asked = reading.equations.chunks_exact(reading.width()).map(|row| (row[0] / row[1], row[1].abs().sqrt()));
        step[reading.places[0]] = Some(robust::quantile(asked, 0.5)).filter(|step| step.is_finite()).unwrap_or(0.0);
    }
    step
}

/// Each equation's weight, the scatter of the misses, and minus the logarithm of their likelihood.
fn weigh(chain: &Chain, misses: &[f64]) -> (Vec<f64>, f64, f64) {
    let spent = |evidence| match evidence {
        Evidence::Pairs | Evidence::Stated => 1.0,
        Evidence::Smile => SMILE_TERMS as f64 + 1.0,
        Evidence::Nothing => 0.0,
    };
    let count = misses.len() as f64;
    let free = count - chain.terms.iter().map(|term| spent(term.evidence)).sum::<f64>();
    let mut sizes: Vec<_> = misses.iter().map(|miss| miss.abs()).collect();
    let middle = if sizes.is_empty() { 0.0 } else { *sizes.select_nth_unstable_by(misses.len() / 2, f64::total_cmp).1 };
    let held = |squares: f64| ((squares + SCATTER_BELIEF) / (free + SCATTER_BELIEF)).max(LEAST_SCATTER.powi(2));
    let mut variance = held(count * (DEVIATIONS_PER_MEDIAN * middle).powi(2));
    let weight = |miss: f64, variance: f64| (FREEDOM + 1.0) / (FREEDOM * variance + miss * miss);
    for _ in 0..2 {
        variance = held(misses.iter().map(|&miss| variance * weight(miss, variance) * miss * miss).sum());
    }
    let surprise =
        |misses: &[f64]| misses.iter().map(|miss| 1.0 + miss * miss / (FREEDOM * variance)).product::<f64>().ln();
    let unspent =
        count - chain.terms.iter().filter(|term| term.evidence == Evidence::Smile).count() as f64 * SMILE_TERMS as f64;
    let misfit = (FREEDOM + 1.0) * misses.chunks(8).map(surprise).sum::<f64>()
        + (unspent + SCATTER_BELIEF) * variance.ln()
        + SCATTER_BELIEF / variance;
    (misses.iter().map(|&miss| weight(miss, variance)).collect(), variance.sqrt(), 0.5 * misfit)
}

/// Keeps a step within what is possible, and within the range in which the equations are nearly linear. Returns
/// whether it had to.
fn confine(chain: &Chain, curve: &Curve, reach: &[f64], posterior: &mut Posterior) -> bool {
    let mut pass = || {
        let rate = curve.shared[RATE];
        let mut has_moved = posterior.confine(RATE, (RATES.0 - rate).max(-0.1), (RATES.1 - rate).min(0.1));
        has_moved |= posterior.confine(SPOT, -0.3, 0.3);
        has_moved |= posterior.confine(BORROW, BORROWS.0 - curve.shared[BORROW], BORROWS.1 - curve.shared[BORROW]);
        for term in 0..chain.terms.len() {
            has_moved |= posterior.confine(Curve::shortfall_place(term), -0.7, 0.7);
        }
        for (index, (payout, reach)) in curve.payouts.iter().zip(reach).enumerate() {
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
