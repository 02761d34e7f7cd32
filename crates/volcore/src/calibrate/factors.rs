//! A day's factors under a frozen decoder.

use super::Error;
use super::least_squares::minimise;
use crate::nn::{self, Shape};
use crate::simd::Level;

/// A day's quotes as the decoder sees them.
pub struct Observed<'a> {
    /// Row-major, without the factors.
    pub inputs: &'a [f32],
    pub targets: &'a [f64],
    /// One over each target's noise.
    pub precisions: &'a [f64],
}

/// A Gaussian: `whitening` is the row-major matrix that turns a distance from `centre` into standard deviations.
pub struct Prior<'a> {
    pub centre: &'a [f64],
    pub whitening: &'a [f64],
}

/// Residuals beyond about this many noises count less and less (the pseudo-Huber loss).
const ROBUST_BEYOND: f64 = 2.0;

/// The most probable factors. Levenberg-Marquardt damps each step, and the prior keeps the problem well posed.
pub fn solve(
    shape: &Shape,
    parameters: &[f32],
    day: &Observed,
    prior: &Prior,
    level: Level,
) -> Result<Vec<f64>, Error> {
    let count = prior.centre.len();
    let evaluate = |factors: &[f64]| {
        let narrow: Vec<_> = factors.iter().map(|&factor| factor as f32).collect();
        let mut rows = nn::sensitivities(shape, parameters, day.inputs, &narrow, level);
        for ((row, target), precision) in rows.chunks_exact_mut(count + 1).zip(day.targets).zip(day.precisions) {
            let residual = (row[0] - target) * precision;
            let hypotenuse = 1f64.hypot(residual / ROBUST_BEYOND);
            let shrink = (2.0 / (1.0 + hypotenuse)).sqrt();
            row[0] = residual * shrink;
            row[1..].iter_mut().for_each(|slope| *slope *= precision / (hypotenuse * shrink));
        }
        for weights in prior.whitening.chunks_exact(count) {
            rows.push(
                weights
                    .iter()
                    .zip(factors)
                    .zip(prior.centre)
                    .map(|((weight, factor), centre)| weight * (factor - centre))
                    .sum(),
            );
            rows.extend(weights);
        }
        rows
    };
    Ok(minimise(prior.centre, &vec![(f64::NEG_INFINITY, f64::INFINITY); count], 1e-4, evaluate)?.parameters)
}
