//! One expiry's atoms, and its prices as linear functions of the unknowns.
//!
//! The unknowns are the discrete variable's time values at its own atoms. A probability is then a
//! second difference, the mean is one by construction, and a price depends only on the atoms near it.

use super::guide::Guide;
use super::lognormal::{LANES, Lanes, time_values};
use crate::calibrate::envelope::dot;
use crate::simd::Level;
use std::array::from_fn;

/// The gap between atoms: in standard deviations at their own implied vol, and the least as a multiple of the kernel
/// and as a share of the distance from the money.
const SPACING: f64 = 0.22;
const LEAST_GAPS: (f64, f64) = (1.2, 0.04);
/// Beyond the quotes each gap is this much wider than the last, until the time value is `NEGLIGIBLE`.
const WIDENING: f64 = 1.45;
pub(super) const NEGLIGIBLE: f64 = 2e-8;
/// A price depends on the atoms within this many kernels of its strike, which are `LANES` at most, and so on
/// `WIDTH` unknowns.
const NEAR: f64 = 4.5;
const WIDTH: usize = LANES + 2;

/// A time value, as `constant + sum(slopes * values[first..])`.
#[derive(Clone)]
pub(super) struct Price {
    pub first: usize,
    length: usize,
    slopes: [f64; WIDTH + 2],
    pub constant: f64,
}

impl Price {
    pub fn slopes(&self) -> &[f64] {
        &self.slopes[..self.length]
    }

    pub fn at(&self, values: &[f64]) -> f64 {
        self.constant + dot(self.slopes(), &values[self.first..])
    }

    /// Takes away a multiple of the price at the node before.
    pub fn less(&self, before: &Self, multiple: f64) -> Self {
        let (first, mut slopes) = (before.first.min(self.first), [0.0; WIDTH + 2]);
        slopes[self.first - first..].iter_mut().zip(self.slopes()).for_each(|(sum, slope)| *sum = *slope);
        slopes[before.first - first..]
            .iter_mut()
            .zip(before.slopes())
            .for_each(|(sum, slope)| *sum -= multiple * slope);
        let length = (self.first + self.length).max(before.first + before.length) - first;
        Self { first, length: length.min(WIDTH + 2), slopes, constant: self.constant - multiple * before.constant }
    }
}

#[derive(Clone)]
pub(super) struct Grid {
    /// Strikes over the forward, with 1 among them. The time value is zero at both ends.
    pub nodes: Vec<f64>,
    /// The logarithms of the nodes.
    pub ks: Vec<f64>,
    /// The reciprocal of the gap after each node.
    pub closeness: Vec<f64>,
    pub kernel: f64,
    /// The place of the node at 1.
    middle: usize,
    /// `nodes`, `ks` and `closeness`, with two more entries before them and enough after for any price to read.
    padded: [Vec<f64>; 3],
    level: Level,
}

/// The log-moneyness on each side at which a guide's time value becomes negligible.
pub(super) fn reach(guide: &Guide) -> [f64; 2] {
    let deviation = guide.deviation(0.0);
    let farthest = (deviation * (6.0 + deviation)).clamp(5.0, 100.0);
    guide.falls_to(NEGLIGIBLE).map(|k| (k + deviation.copysign(k)).clamp(-farthest, farthest))
}

impl Grid {
    /// Nodes from one of `ends` to the other, `fineness` times as far apart as usual.
    pub fn new(guide: &Guide, kernel: f64, fineness: f64, ends: [f64; 2]) -> Self {
        let mut ks = Vec::with_capacity(48);
        for end in ends {
            let (mut k, mut step, mut last) = (0.0_f64, 0.0, (-1.0, 0.0));
            while k.abs() < end.abs() {
                step *= WIDENING;
                if guide.covers(k) {
                    // Where the vol climbs, the distance from the money grows more slowly than `k`.
                    let deviation = guide.deviation(k);
                    let here = (k.abs(), k.abs() / deviation);
                    let pace = if k == 0.0 { 1.0 / deviation } else { (here.1 - last.1) / (here.0 - last.0) };
                    let wanted = (SPACING / pace.max(0.25 / deviation)).max(LEAST_GAPS.1 * k.abs());
                    (step, last) = ((fineness * wanted).max(LEAST_GAPS.0 * kernel), here);
                }
                k = if k.abs() + step + LEAST_GAPS.0 * kernel < end.abs() { k + step.copysign(end) } else { end };
                ks.push(k);
            }
            if end < 0.0 {
                ks.reverse();
                ks.push(0.0);
            }
        }
        let nodes: Vec<_> = ks.iter().map(|k| k.exp()).collect();
        let closeness: Vec<_> = nodes.windows(2).map(|pair| 1.0 / (pair[1] - pair[0])).collect();
        let pad = |column: &[f64], filler: f64| [&[filler; 2], column, &[filler; WIDTH + 1]].concat();
        let (padded, middle) =
            ([pad(&nodes, 1.0), pad(&ks, f64::MAX), pad(&closeness, 0.0)], ks.partition_point(|&k| k < 0.0));
        Self { nodes, ks, closeness, kernel, middle, padded, level: guide.level }
    }

    /// The time value at a strike, which is `exp(k)`.
    pub fn price(&self, k: f64, strike: f64) -> Price {
        let (reach, last) = (NEAR * self.kernel, self.nodes.len() - 1);
        let from = self.ks.partition_point(|&node| node < k - reach);
        // The windows start two nodes before `from`. Their fixed lengths let the loops run in vectors.
        let [means, logs, closeness] = self.padded.each_ref().map(|column| &column[from..from + WIDTH + 2]);
        let (near_means, distances): (Lanes, Lanes) = (from_fn(|at| means[at + 2]), from_fn(|at| k - logs[at + 2]));
        let [values, _] = time_values(&near_means, strike, &distances, &[self.kernel; LANES], self.level);
        let values: Lanes = from_fn(|at| if distances[at] > -reach { values[at] } else { 0.0 });
        let sign = if k >= 0.0 { 1.0 } else { -1.0 };
        let mut payoffs: [f64; WIDTH + 2] = from_fn(|at| (sign * (means[at] - strike)).max(0.0));
        (0..LANES).for_each(|at| payoffs[at + 2] += values[at]);
        // A slope is the second difference of the payoffs. The ends of the grid have none.
        let rises: [f64; WIDTH + 1] = from_fn(|at| (payoffs[at + 1] - payoffs[at]) * closeness[at]);
        let mut slopes = [0.0; WIDTH + 4];
        (0..WIDTH).for_each(|at| slopes[at] = rises[at + 1] - rises[at]);
        let near = distances.iter().filter(|&&distance| distance > -reach).count();
        let (first, end) = (from.saturating_sub(1).clamp(1, last), (from + near + 1).min(last));
        let slopes = &slopes[first + 1 - from..][..WIDTH + 2];
        let constant = values.get(self.middle.wrapping_sub(from)).copied().unwrap_or(0.0);
        Price { first, length: end.saturating_sub(first), slopes: from_fn(|at| slopes[at]), constant }
    }

    /// The node at or below a strike and the share of the one above, in a straight line between them.
    pub fn around(&self, strike: f64) -> Option<(usize, f64)> {
        let below = self.nodes.partition_point(|&node| node <= strike).checked_sub(1)?;
        Some((below, (strike - self.nodes[below]) * self.closeness.get(below)?))
    }

    pub fn atoms(&self, values: &[f64]) -> Vec<(f64, f64)> {
        let rise = |from: usize| self.closeness.get(from).map_or(0.0, |by| (values[from + 1] - values[from]) * by);
        let probability =
            |node: usize| rise(node) - node.checked_sub(1).map_or(0.0, rise) + f64::from(self.nodes[node] == 1.0);
        (0..values.len()).map(|node| (self.nodes[node], probability(node))).filter(|atom| atom.1 > 0.0).collect()
    }

    /// Replaces the call prices with their convex hull, so that no probability is negative.
    pub fn make_convex(&self, values: &mut [f64]) {
        let nodes = &self.nodes;
        for (value, node) in values.iter_mut().zip(nodes) {
            *value = value.max(0.0).min(node.min(1.0));
        }
        // The intrinsic value is kept apart, or its rounding would swamp the far puts.
        let chord = |values: &[f64], from: usize, to: usize, at: usize| {
            let share = (nodes[at] - nodes[from]) / (nodes[to] - nodes[from]);
            let kink = (share * (nodes[to] - 1.0)).min((1.0 - share) * (1.0 - nodes[from])).max(0.0);
            (1.0 - share) * values[from] + share * values[to] + kink
        };
        let mut hull: Vec<usize> = Vec::with_capacity(values.len());
        for node in 0..values.len() {
            while let [.., from, middle] = hull[..]
                && values[middle] > chord(values, from, node, middle)
            {
                hull.pop();
            }
            hull.push(node);
        }
        for ends in hull.windows(2) {
            (ends[0] + 1..ends[1]).for_each(|node| values[node] = chord(values, ends[0], ends[1], node));
        }
    }

    /// Lifts time values to those of an earlier expiry. The larger of two convex functions is convex.
    pub fn lift(&self, values: &mut [f64], earlier: &Self, floor: &[f64]) {
        for (value, &node) in values.iter_mut().zip(&self.nodes) {
            if let Some((below, share)) = earlier.around(node) {
                *value = value.max((1.0 - share) * floor[below] + share * floor[below + 1]);
            }
        }
    }
}
