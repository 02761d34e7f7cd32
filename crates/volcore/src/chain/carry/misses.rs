//! How much each equation's miss counts. Quotes that are far out of line are outvoted, and a tidy chain is believed more.

use super::curve::Chain;
use super::probes::{Evidence, SMILE_TERMS};
use super::reading::Reading;
use crate::robust::{self, DEVIATIONS_PER_MEDIAN};

/// Misses follow Student's distribution with this many degrees of freedom, so that a bad quote is outvoted.
const FREEDOM: f64 = 4.0;
/// Mids often agree far better than their spreads suggest. They are believed down to this share of their noise.
const LEAST_SCATTER: f64 = 0.2;
/// The belief that misses are as large as their noise counts as this many equations.
const SCATTER_BELIEF: f64 = 1.0;

fn weight(miss: f64, variance: f64) -> f64 {
    (FREEDOM + 1.0) / (FREEDOM * variance + miss * miss)
}

/// Each equation's weight, the scatter of the misses, and minus the logarithm of their likelihood.
pub fn weigh(chain: &Chain, misses: &[f64]) -> (Vec<f64>, f64, f64) {
    let terms_with = |evidence| chain.terms.iter().filter(|term| term.evidence == evidence).count();
    // Each smile uses up some equations, and each forward one more.
    let count = (misses.len() - SMILE_TERMS * terms_with(Evidence::Smile)) as f64;
    let free = count - (chain.terms.len() - terms_with(Evidence::Nothing)) as f64;
    let believed = |squares: f64| ((squares + SCATTER_BELIEF) / (free + SCATTER_BELIEF)).max(LEAST_SCATTER.powi(2));

    let mut sizes: Vec<_> = misses.iter().map(|miss| miss.abs()).collect();
    let middle = if sizes.is_empty() { 0.0 } else { *sizes.select_nth_unstable_by(misses.len() / 2, f64::total_cmp).1 };
    let mut variance = believed(misses.len() as f64 * (DEVIATIONS_PER_MEDIAN * middle).powi(2));
    for _ in 0..2 {
        variance = believed(misses.iter().map(|&miss| variance * weight(miss, variance) * miss * miss).sum());
    }
    // A product of a few saves most of the logarithms.
    let surprise =
        |misses: &[f64]| misses.iter().map(|miss| 1.0 + miss * miss / (FREEDOM * variance)).product::<f64>().ln();
    let surprise = (FREEDOM + 1.0) * misses.chunks(8).map(surprise).sum::<f64>();
    let misfit = surprise + (count + SCATTER_BELIEF) * variance.ln() + SCATTER_BELIEF / variance;
    (misses.iter().map(|&miss| weight(miss, variance)).collect(), variance.sqrt(), 0.5 * misfit)
}

/// A step that moves each expiry's forward to the middle of what its equations ask for, however wild a few are.
pub fn own_steps(readings: &[Reading], unknowns: usize) -> Vec<f64> {
    let mut step = vec![0.0; unknowns];
    for reading in readings {
        let asked = reading.equations.chunks_exact(reading.width()).map(|row| (row[0] / row[1], row[1].abs().sqrt()));
        step[reading.places[0]] = Some(robust::quantile(asked, 0.5)).filter(|step| step.is_finite()).unwrap_or(0.0);
    }
    step
}

/// What one expiry's own quotes say of a curve, at first sight.
pub struct Glance {
    /// How far they would move its shortfall, and the variance of that.
    pub shift: f64,
    pub variance: f64,
    /// The typical miss that is left, in units of its noise.
    pub scatter: f64,
}

pub fn glance(reading: &Reading, unknowns: usize) -> Glance {
    let step = own_steps(std::slice::from_ref(reading), unknowns);
    let (mut pull, mut precision, mut squares, mut count) = (0.0, 1e-9, 0.0, 0.0);
    let slopes = reading.equations.iter().skip(1).step_by(reading.width());
    for (slope, miss) in slopes.zip(reading.misses(&reading.equations, &step)) {
        let weight = weight(miss, 1.0);
        (pull, precision) = (pull + weight * slope * miss, precision + weight * slope * slope);
        (squares, count) = (squares + weight * miss * miss, count + 1.0);
    }
    let variance = (squares + SCATTER_BELIEF) / (count + SCATTER_BELIEF) / precision;
    Glance { shift: step[reading.places[0]] + pull / precision, variance, scatter: (squares / count).sqrt() }
}
