//! Which expiries to give up, where the market's variance at the money falls with time.

use super::guide::Guide;
use crate::robust::median;

/// A smaller fall in the deviation is noise, which the two expiries share.
const TOLERANCE: f64 = 0.03;
const ODD_WEIGHT: f64 = 1e-5;

/// Full weight for the most expiries that agree with each other. A tie goes to those nearest the median vol.
pub(super) fn first_weights(guides: &[Guide]) -> Vec<f64> {
    let deviations: Vec<_> = guides.iter().map(|guide| guide.deviation(0.0)).collect();
    let vol = |index: usize| deviations[index] / guides[index].smile.tau.sqrt();
    let usual = median((0..guides.len()).map(vol));
    // For each expiry: the worth of the best chain that ends at it, and the expiry before it in that chain.
    let mut chains: Vec<(f64, Option<usize>)> = Vec::new();
    for index in 0..guides.len() {
        let before = (0..index)
            .filter(|&earlier| deviations[earlier] * (1.0 - TOLERANCE) <= deviations[index])
            .max_by(|&one, &other| chains[one].0.total_cmp(&chains[other].0));
        let worth = 1.0 - 0.01 * (vol(index) / usual).ln().abs();
        chains.push((worth + before.map_or(0.0, |earlier| chains[earlier].0), before));
    }
    let last = (0..guides.len()).max_by(|&one, &other| chains[one].0.total_cmp(&chains[other].0));
    let mut weights = vec![ODD_WEIGHT; guides.len()];
    std::iter::successors(last, |&index| chains[index].1).for_each(|index| weights[index] = 1.0);
    weights
}
