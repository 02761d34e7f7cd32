//! One expiry's atoms, and the quotes as linear functions of the unknowns.
//!
//! The unknowns are the discrete variable's time values at its own atoms. A probability is then a
//! second difference, the mean is one by construction, and a quote depends only on the atoms near it.

use crate::calibrate::Smile;
use crate::calibrate::smoother::{Smoothed, smooth};
use crate::pricing::black;

/// The gap between atoms, in standard deviations at their own implied vol.
const SPACING: f64 = 0.24;
/// Atoms go on until the options there are this many of those from the money.
const REACH: f64 = 4.3;
const FARTHEST_K: f64 = 4.5;
/// The guide's noise as a share of its vol, among the quotes and beyond them.
const GUIDE_NOISE: (f64, f64) = (0.01, 0.05);

/// A smooth smile through the quotes. It weighs them, places the atoms, and fills in where there are none.
pub(super) struct Guide<'a> {
    smile: &'a Smile<'a>,
    scale: f64,
    curve: Smoothed,
}

impl<'a> Guide<'a> {
    pub fn new(smile: &'a Smile) -> Option<Self> {
        let scale = smile.vol_at_the_money() * smile.tau.sqrt();
        let wings: Vec<_> = smile.ks.iter().map(|k| (k / scale).asinh()).collect();
        let logs: Vec<_> = smile.vols.iter().map(|vol| vol.ln()).collect();
        let noise: Vec<_> = smile.noise.iter().zip(smile.vols).map(|(noise, vol)| noise / vol).collect();
        Some(Self { smile, scale, curve: smooth(&wings, &logs, &noise)? })
    }

    pub fn trust(&self) -> impl Iterator<Item = f64> {
        self.curve.points.iter().map(|point| point.trust)
    }

    pub fn lowest_deviation(&self) -> f64 {
        self.smile.ks.iter().map(|&k| self.deviation(k)).fold(f64::INFINITY, f64::min)
    }

    fn ends(&self) -> (f64, f64) {
        (self.smile.ks[0], self.smile.ks[self.smile.ks.len() - 1])
    }

    /// Beyond the quotes, total variance goes on in a straight line, no steeper than keeps prices falling.
    fn deviation(&self, k: f64) -> f64 {
        let variance = |k: f64| (2.0 * self.curve.at((k / self.scale).asinh())).exp() * self.smile.tau;
        let (low, high) = self.ends();
        let edge = k.clamp(low, high);
        if k == edge {
            return variance(k).sqrt();
        }
        let inner = edge + 0.1 * (high - low) * (edge - k).signum();
        let slope = (variance(edge) - variance(inner)) / (inner - edge).abs().max(1e-9);
        let steepest = (1.3 * variance(edge) / edge.abs().max(self.scale)).min(1.0);
        (variance(edge) + slope.clamp(0.0, steepest) * (k - edge).abs()).sqrt()
    }
}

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
        let side = |sign: f64, quoted: f64, needed: f64| {
            let distance = |k: f64| k.abs() / guide.deviation(k);
            let (mut ks, mut k) = (vec![], 0.0_f64);
            while k.abs() < needed * sign
                || (k.abs() < FARTHEST_K && (distance(k) < REACH || k.abs() < quoted * sign + 3.0 * kernel))
            {
                // Where the vol climbs, the distance from the money grows more slowly than `k`.
                let pace = (distance(k + sign * kernel) - distance(k)) / kernel;
                let step = SPACING / pace.max(0.3 / guide.deviation(k));
                let beyond = k.abs() > quoted * sign + 2.0 * kernel && distance(k) > 2.5;
                k += sign * (step * if beyond { 2.5 } else { 1.0 }).max(1.2 * kernel).max(0.06 * k.abs());
                ks.push(k);
            }
            ks
        };
        let (low, high) = guide.ends();
        let needed = before.map_or((0.0, 0.0), |grid| (grid.nodes[0].ln(), grid.nodes[grid.nodes.len() - 1].ln()));
        let ks: Vec<_> =
            side(-1.0, low, needed.0).into_iter().rev().chain([0.0]).chain(side(1.0, high, needed.1)).collect();
        let sizes = ks.iter().map(|&k| black::time_value(k, guide.deviation(k)).max(1e-7)).collect();
        Self { nodes: ks.into_iter().map(f64::exp).collect(), sizes, kernel }
    }

    /// One for each quote, and a faint one from the guide at each node.
    pub fn rows(&self, guide: &Guide) -> Vec<Row> {
        let (smile, (low, high), root) = (guide.smile, guide.ends(), guide.smile.tau.sqrt());
        let quoted = guide.trust().enumerate().map(|(index, trust)| {
            let noise = smile.noise[index] * root * guide.curve.scatter.max(1.0) / trust.max(1e-12).sqrt();
            self.row(guide, smile.ks[index], smile.vols[index] * root, noise)
        });
        let guided = self.nodes[1..self.nodes.len() - 1].iter().map(|node| {
            let (k, deviation) = (node.ln(), guide.deviation(node.ln()));
            self.row(
                guide,
                k,
                deviation,
                deviation * if (low..=high).contains(&k) { GUIDE_NOISE.0 } else { GUIDE_NOISE.1 },
            )
        });
        quoted.chain(guided).collect()
    }

    fn row(&self, guide: &Guide, k: f64, deviation: f64, noise: f64) -> Row {
        // Prices are linear in the vol about the guide, so that a wild quote has no wild vega.
        let (strike, about) = (k.exp(), guide.deviation(k));
        let vega = black::time_value_slope(k, about);
        let (target, per_noise) =
            (black::time_value(k, about) + vega * (deviation - about), 1.0 / (vega * noise + 1e-8));
        let smoothing = |node: f64| node * black::time_value((strike / node).ln(), self.kernel);
        let near = |sign: f64| self.nodes.partition_point(|&node| node < strike * (sign * 4.5 * self.kernel).exp());
        let (first, end) = (near(-1.0).saturating_sub(1).max(1), (near(1.0) + 1).min(self.nodes.len() - 1));
        let nodes = &self.nodes[first - 1..(end + 1).max(first)];
        let calls: Vec<_> = nodes.iter().map(|&node| (node - strike).max(0.0) + smoothing(node)).collect();
        let slopes = (1..nodes.len().max(2) - 1).map(|index| bend(nodes, &calls, index) * per_noise).collect();
        Row {
            first,
            slopes,
            constant: (smoothing(1.0) - target) * per_noise,
            at_guide: vega * (about - deviation) * per_noise,
        }
    }

    /// The two nodes around a strike, and their shares in a straight line between them.
    pub fn around(&self, strike: f64) -> Option<[(usize, f64); 2]> {
        let above = self.nodes.partition_point(|&node| node <= strike);
        let (low, high) = (self.nodes[above.checked_sub(1)?], *self.nodes.get(above)?);
        Some([(above - 1, (high - strike) / (high - low)), (above, (strike - low) / (high - low))])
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
            let earlier = before.and_then(|(grid, values)| {
                Some(grid.around(self.nodes[index])?.iter().map(|&(at, share)| share * values[at]).sum())
            });
            values[index] = convex.max(earlier.unwrap_or(0.0));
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
