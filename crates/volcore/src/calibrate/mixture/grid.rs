//! One expiry's atoms, and the quotes as linear functions of the unknowns.
//!
//! The unknowns are the discrete variable's time values at its own atoms. A probability is then a
//! second difference, the mean is one by construction, and a quote depends only on the atoms near it.

use super::guide::Guide;
use crate::pricing::black;

/// The gap between atoms, in standard deviations at their own implied vol.
const SPACING: f64 = 0.22;
/// Beyond the quotes each gap is this much wider than the last, until the time value is this small.
const WIDENING: f64 = 1.45;
const NEGLIGIBLE: f64 = 2e-8;
const FARTHEST_K: f64 = 5.0;
/// The guide's noise: among the quotes as a share of its vol, and beyond them as a share of its price.
const GUIDE_NOISE: (f64, f64) = (0.02, 0.5);

/// A weighted residual, `constant + sum(slopes * values[first..])`, in units of its noise.
pub(super) struct Row {
    pub first: usize,
    pub slopes: Vec<f64>,
    pub constant: f64,
    /// Its value if the fit were the guide.
    pub at_guide: f64,
}

pub(super) struct Grid {
    /// Strikes over the forward, with 1 among them. The time value is zero at both ends.
    pub nodes: Vec<f64>,
    /// About how large the time value is at each.
    pub sizes: Vec<f64>,
    pub kernel: f64,
}

impl Grid {
    /// It reaches at least as far as the expiry before, or it could not lie above it.
    pub fn new(guide: &Guide, kernel: f64, before: Option<&Self>) -> Self {
        let side = |sign: f64, needed: f64| {
            let distance = |k: f64| k.abs() / guide.deviation(k);
            let (mut ks, mut k, mut step) = (vec![], 0.0_f64, 0.0_f64);
            while k * sign < needed * sign
                || (k.abs() < FARTHEST_K && (guide.covers(k) || guide.time_value(k) > NEGLIGIBLE))
            {
                // Where the vol climbs, the distance from the money grows more slowly than `k`.
                let pace = ((distance(k + sign * kernel) - distance(k)) / kernel).max(0.25 / guide.deviation(k));
                step = if guide.covers(k) {
                    (SPACING / pace).max(1.2 * kernel).max(0.04 * k.abs())
                } else {
                    WIDENING * step
                };
                k = (k + sign * step).clamp(-FARTHEST_K, FARTHEST_K);
                ks.push(k);
                if k.abs() == FARTHEST_K {
                    break;
                }
            }
            ks
        };
        let needed = before.map_or((0.0, 0.0), |grid| (grid.nodes[0].ln(), grid.nodes[grid.nodes.len() - 1].ln()));
        let ks: Vec<_> = side(-1.0, needed.0).into_iter().rev().chain([0.0]).chain(side(1.0, needed.1)).collect();
        let size = |&k: &f64| {
            // Beyond its own quotes, an expiry is still worth at least the one before.
            let earlier = before.filter(|_| !guide.covers(k)).map_or(0.0, |grid| grid.between(&grid.sizes, k.exp()));
            guide.time_value(k).max(earlier).max(NEGLIGIBLE)
        };
        Self { sizes: ks.iter().map(size).collect(), nodes: ks.into_iter().map(f64::exp).collect(), kernel }
    }

    /// One for each quote, and a faint one from the guide at each node.
    pub fn rows(&self, guide: &Guide) -> Vec<Row> {
        let (smile, root) = (guide.smile, guide.smile.tau.sqrt());
        let quoted = guide.trust().enumerate().map(|(index, trust)| {
            // Prices are linear in the vol about the guide, so that a wild quote has no wild vega.
            let (k, about) = (smile.ks[index], guide.deviation(smile.ks[index]));
            let vega = black::time_value_slope(k, about);
            let noise = smile.noise[index] * root * guide.curve.scatter.max(1.0) / trust.max(1e-12).sqrt();
            self.row(k.exp(), guide.time_value(k), vega * (smile.vols[index] * root - about), vega * noise)
        });
        let guided = (1..self.nodes.len() - 1).map(|index| {
            let (k, size) = (self.nodes[index].ln(), self.sizes[index]);
            let deviation = guide.deviation(k);
            let noise = if guide.covers(k) {
                GUIDE_NOISE.0 * deviation * black::time_value_slope(k, deviation)
            } else {
                GUIDE_NOISE.1 * size
            };
            self.row(self.nodes[index], size, 0.0, noise)
        });
        quoted.chain(guided).collect()
    }

    /// For a time value that is `excess` above the guide's.
    fn row(&self, strike: f64, guided: f64, excess: f64, noise: f64) -> Row {
        let per_noise = 1.0 / (noise + NEGLIGIBLE);
        let smoothing = |node: f64| node * black::time_value((strike / node).ln(), self.kernel);
        let near = |sign: f64| self.nodes.partition_point(|&node| node < strike * (sign * 4.5 * self.kernel).exp());
        let (first, end) = (near(-1.0).saturating_sub(1).max(1), (near(1.0) + 1).min(self.nodes.len() - 1));
        let nodes = &self.nodes[first - 1..(end + 1).max(first)];
        let calls: Vec<_> = nodes.iter().map(|&node| (node - strike).max(0.0) + smoothing(node)).collect();
        let slopes = (1..nodes.len().max(2) - 1).map(|index| bend(nodes, &calls, index) * per_noise).collect();
        Row { first, slopes, constant: (smoothing(1.0) - guided - excess) * per_noise, at_guide: -excess * per_noise }
    }

    /// The two nodes around a strike, and their shares in a straight line between them.
    pub fn around(&self, strike: f64) -> Option<[(usize, f64); 2]> {
        let above = self.nodes.partition_point(|&node| node <= strike);
        let (low, high) = (self.nodes[above.checked_sub(1)?], *self.nodes.get(above)?);
        Some([(above - 1, (high - strike) / (high - low)), (above, (strike - low) / (high - low))])
    }

    fn between(&self, values: &[f64], strike: f64) -> f64 {
        self.around(strike).iter().flatten().map(|&(node, share)| share * values[node]).sum()
    }

    fn probability(&self, values: &[f64], index: usize) -> f64 {
        bend(&self.nodes, values, index) + f64::from(self.nodes[index] == 1.0)
    }

    pub fn atoms(&self, values: &[f64]) -> Vec<(f64, f64)> {
        (0..values.len())
            .map(|index| (self.nodes[index], self.probability(values, index)))
            .filter(|atom| atom.1 > 0.0)
            .collect()
    }

    /// Replaces the call prices with their convex hull, and then lifts them to the expiry before. The larger of
    /// two convex functions is convex, so both conditions then hold.
    pub fn repair(&self, values: &mut [f64], before: Option<(&Self, &[f64])>) {
        let intrinsic = |index: usize| (1.0 - self.nodes[index]).max(0.0);
        let call = |index: usize| values[index].max(0.0) + intrinsic(index);
        let slope = |from: usize, to: usize| (call(to) - call(from)) / (self.nodes[to] - self.nodes[from]);
        let mut hull: Vec<usize> = Vec::new();
        for index in 0..values.len() {
            while hull.len() > 1
                && slope(hull[hull.len() - 2], hull[hull.len() - 1]) >= slope(hull[hull.len() - 1], index)
            {
                hull.pop();
            }
            hull.push(index);
        }
        let along = |ends: &[usize]| {
            let (from, to) = (ends[0], ends[1]);
            (from..to).map(move |index| (from, to, index))
        };
        let convex: Vec<_> = hull
            .windows(2)
            .flat_map(along)
            .map(|(from, to, index)| {
                call(from) + slope(from, to) * (self.nodes[index] - self.nodes[from]) - intrinsic(index)
            })
            .collect();
        for (index, convex) in convex.into_iter().enumerate() {
            values[index] = convex.max(before.map_or(0.0, |(grid, values)| grid.between(values, self.nodes[index])));
        }
    }
}

/// The change of slope at a node of the line through the points, which is level beyond them.
pub(super) fn bend(nodes: &[f64], values: &[f64], index: usize) -> f64 {
    let slope = |to: usize| {
        if to == 0 || to == nodes.len() { 0.0 } else { (values[to] - values[to - 1]) / (nodes[to] - nodes[to - 1]) }
    };
    slope(index + 1) - slope(index)
}
