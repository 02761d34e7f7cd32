//! Which expiries to give up, where the market's variance at the money falls with time.

use super::guide::Guide;
use crate::robust::median;

/// A smaller fall in the deviation, beyond the errors of the two expiries, is noise that they share.
const TOLERANCE: f64 = 0.03;

/// For each expiry, whether it is among the most that agree with each other. A tie goes to the better quoted, and
/// then to those nearest the median vol.
pub(super) fn agreeing(guides: &[Guide]) -> Vec<bool> {
    let deviations: Vec<_> = guides.iter().map(|guide| guide.deviation(0.0)).collect();
    let errors: Vec<_> = guides.iter().map(|guide| guide.error(0.0)).collect();
    let vol = |index: usize| deviations[index] / guides[index].expiry.tau.sqrt();
    let usual = median((0..guides.len()).map(vol));
    // For each expiry: the worth of the best chain that ends at it, and the expiry before it in that chain.
    let mut chains: Vec<(f64, Option<usize>)> = Vec::new();
    for index in 0..guides.len() {
        let agrees = |&earlier: &usize| {
            deviations[earlier] <= deviations[index] * (1.0 + TOLERANCE + 4.0 * (errors[earlier] + errors[index]))
        };
        let before = (0..index).filter(agrees).max_by(|&one, &other| chains[one].0.total_cmp(&chains[other].0));
        let worth = 1.0 / (1.0 + errors[index] / TOLERANCE) - 0.01 * (vol(index) / usual).ln().abs();
        chains.push((worth + before.map_or(0.0, |earlier| chains[earlier].0), before));
    }
    let last = (0..guides.len()).max_by(|&one, &other| chains[one].0.total_cmp(&chains[other].0));
    let mut agreeing = vec![false; guides.len()];
    std::iter::successors(last, |&index| chains[index].1).for_each(|index| agreeing[index] = true);
    agreeing
}
