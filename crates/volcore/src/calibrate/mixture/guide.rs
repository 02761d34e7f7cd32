//! A smooth smile through one expiry's quotes. It weighs them, places the atoms, and fills in where there are none.

use crate::calibrate::Smile;
use crate::calibrate::smoother::{Smoothed, smooth};
use crate::pricing::black;

/// The slowest that a tail may fall, as a power of the strike. A put's must beat the strike itself.
const SLOWEST_FALL: f64 = 1.5;

pub(super) struct Guide<'a> {
    pub smile: &'a Smile<'a>,
    pub curve: Smoothed,
    scale: f64,
    /// For the puts and the calls: where the quotes end, the time value there, and its power of the strike.
    tails: [(f64, f64, f64); 2],
}

impl<'a> Guide<'a> {
    pub fn new(smile: &'a Smile) -> Option<Self> {
        let scale = smile.vol_at_the_money() * smile.tau.sqrt();
        let wings: Vec<_> = smile.ks.iter().map(|k| (k / scale).asinh()).collect();
        let logs: Vec<_> = smile.vols.iter().map(|vol| vol.ln()).collect();
        let noise: Vec<_> = smile.noise.iter().zip(smile.vols).map(|(noise, vol)| noise / vol).collect();
        let mut guide = Self { smile, scale, curve: smooth(&wings, &logs, &noise)?, tails: Default::default() };
        // Where the quotes stop near the money, the last vol is held until a tail can begin.
        let ends = [smile.ks[0].min(-0.5 * scale), smile.ks[smile.ks.len() - 1].max(0.5 * scale)];
        guide.tails = ends.map(|end| {
            let [edge, inner] = [end, 0.9 * end].map(|k| black::time_value(k, guide.deviation(k)).max(1e-200));
            (end, edge, ((inner / edge).ln() / (0.1 * end.abs())).max(SLOWEST_FALL))
        });
        Some(guide)
    }

    pub fn trust(&self) -> impl Iterator<Item = f64> {
        self.curve.points.iter().map(|point| point.trust)
    }

    pub fn lowest_deviation(&self) -> f64 {
        self.smile.ks.iter().map(|&k| self.deviation(k)).fold(f64::INFINITY, f64::min)
    }

    pub fn covers(&self, k: f64) -> bool {
        (self.tails[0].0..=self.tails[1].0).contains(&k)
    }

    /// Meant for where it `covers`.
    pub fn deviation(&self, k: f64) -> f64 {
        self.curve.at((k / self.scale).asinh()).exp() * self.smile.tau.sqrt()
    }

    /// Beyond the quotes it falls as a power of the strike, which is convex and so no arbitrage.
    pub fn time_value(&self, k: f64) -> f64 {
        let (end, edge, power) = self.tails[usize::from(k > 0.0)];
        if self.covers(k) { black::time_value(k, self.deviation(k)) } else { edge * (-power * (k - end).abs()).exp() }
    }
}
