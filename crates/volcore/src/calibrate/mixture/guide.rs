//! A smooth smile through one expiry's quotes. It weighs them, places the atoms, and fills in where there are none.

use super::Expiry;
use super::lognormal::Lognormal;
use super::shapes::{Shape, wing};
use crate::calibrate::smoother::{Smoothed, smooth, trust_at};
use crate::simd::Level;

/// Fewer quotes than this cannot tell a bad one from the smile's own shape.
const LEAST_FOR_SPLINE: usize = 6;
/// The broad shape is guide enough if it misses no quote by more than this share of its noise.
const CLOSE_ENOUGH: f64 = 0.9;
/// The wing coordinate to which every smile is drawn, and that to which it is drawn if other expiries are quoted there.
const LEAST_REACH: f64 = 0.9;
const BORROWED_REACH: f64 = 1.5;
/// How much a log vol may bend away from the broad shape, for each unit of the wing coordinate beyond the quotes.
const UNFORESEEN: f64 = 0.03;
/// A tail's power as a share of that at which the smile ends. Quoted wings fall ever more slowly.
const FATTENING: f64 = 0.85;

pub(super) struct Guide<'a> {
    pub expiry: &'a Expiry<'a>,
    shape: &'a Shape,
    spline: Option<Smoothed>,
    /// The wing coordinates of the outermost quotes with two sides, or zeros if there are none.
    quoted: [f64; 2],
    tails: [Tail; 2],
    /// For each quote, the share of its weight that it keeps.
    pub trust: Vec<f64>,
    pub level: Level,
}

/// A time value that falls as a power of the strike, which is convex and so no arbitrage.
#[derive(Clone, Copy, Default)]
struct Tail {
    start: f64,
    value: f64,
    power: f64,
}

impl<'a> Guide<'a> {
    /// The guide of an expiry. `reach` holds the outermost wing coordinates that any expiry is quoted at.
    pub fn new(expiry: &'a Expiry, shape: &'a Shape, reach: [f64; 2], level: Level) -> Self {
        let points = &shape.points;
        let misses = |point: usize| {
            (points.logs[point] - shape.log_vol(points.wings[point])).abs() > CLOSE_ENOUGH * points.noise[point]
        };
        let needs_spline = points.rows.len() >= LEAST_FOR_SPLINE && (0..points.rows.len()).any(misses);
        let spline = if needs_spline { smooth(&points.wings, &points.logs, &points.noise) } else { None };
        let mut trust = vec![1.0; expiry.quotes.len()];
        for (&row, point) in points.rows.iter().zip(spline.iter().flat_map(|spline| &spline.points)) {
            trust[row] = point.trust;
        }
        let quoted = [points.wings.first(), points.wings.last()].map(|wing| wing.copied().unwrap_or(0.0));
        let mut guide = Self { expiry, shape, spline, quoted, tails: Default::default(), trust, level };

        guide.tails = [(0, -1.0), (1, 1.0)].map(|(end, sign): (usize, f64)| {
            let borrowed = (sign * reach[end]).clamp(LEAST_REACH, BORROWED_REACH);
            guide.tail(sign * shape.scale * borrowed.max(sign * quoted[end]).sinh() * (1.0 + 1e-9))
        });
        for (row, quote) in expiry.quotes.iter().enumerate() {
            if quote.centre().is_none() && guide.covers(quote.k) {
                let vol = guide.deviation(quote.k) / expiry.tau.sqrt();
                let broken = quote.sides().map(|(limit, side)| side * (vol / limit - 1.0)).fold(0.0, f64::max);
                guide.trust[row] = trust_at(broken / (guide.error(quote.k) + UNFORESEEN));
            }
        }
        guide
    }

    fn tail(&self, start: f64) -> Tail {
        let [value, inner] = [start, 0.9 * start].map(|k| self.smile_value(k).max(1e-200));
        // A put must fall faster than its strike. The wider the distribution, the more slowly a tail may set out.
        let margin = (0.25 / self.shape.scale).min(0.5);
        let slowest = if start < 0.0 { 1.0 + margin } else { margin * (6.0 * margin).min(3.0) };
        Tail { start, value, power: (FATTENING * (inner / value).ln() / (0.1 * start.abs())).max(slowest) }
    }

    /// Whether the quotes have more in them than the broad shape.
    pub fn is_detailed(&self) -> bool {
        self.spline.is_some()
    }

    /// The quotes' true noise over their stated noise.
    pub fn scatter(&self) -> f64 {
        self.spline.as_ref().map_or(1.0, |spline| spline.scatter)
    }

    pub fn lowest_deviation(&self) -> f64 {
        let wings = self.shape.points.wings.iter().chain(&[-LEAST_REACH, 0.0, LEAST_REACH]);
        wings.map(|&wing| self.log_vol(wing)).fold(f64::INFINITY, f64::min).exp() * self.expiry.tau.sqrt()
    }

    /// Whether there are quotes with two sides both below and above `k`.
    pub fn is_quoted_around(&self, k: f64) -> bool {
        let at = |row: Option<&usize>| row.map_or(f64::NAN, |&row| self.expiry.quotes[row].k);
        (at(self.shape.points.rows.first())..=at(self.shape.points.rows.last())).contains(&k)
    }

    /// Whether `k` lies on the smile, and not in a tail.
    pub fn covers(&self, k: f64) -> bool {
        (self.tails[0].start..=self.tails[1].start).contains(&k)
    }

    /// The smile, which is level where it does not cover.
    pub fn deviation(&self, k: f64) -> f64 {
        let k = if self.tails[1].start > 0.0 { k.clamp(self.tails[0].start, self.tails[1].start) } else { k };
        self.log_vol(wing(k, self.shape.scale)).exp() * self.expiry.tau.sqrt()
    }

    /// The standard error of the smile, as a share of it.
    pub fn error(&self, k: f64) -> f64 {
        let wing = wing(k, self.shape.scale);
        let nearest = wing.clamp(self.quoted[0], self.quoted[1]);
        let variance = match &self.spline {
            Some(spline) => spline.variance(nearest) + self.shape.variance_between(nearest, wing),
            None => self.shape.variance(wing),
        };
        (variance.max(0.0) + (UNFORESEEN * (wing - nearest)).powi(2)).sqrt()
    }

    pub fn time_value(&self, k: f64) -> f64 {
        let Tail { start, value, power } = self.tails[usize::from(k > 0.0)];
        if self.covers(k) { self.smile_value(k) } else { value * (-power * (k - start).abs()).exp() }
    }

    /// The log-moneyness on each side, not within the smile, at which the time value falls to `least`.
    pub fn falls_to(&self, least: f64) -> [f64; 2] {
        self.tails.map(|tail| tail.start + ((tail.value / least).ln().max(0.0) / tail.power).copysign(tail.start))
    }

    fn smile_value(&self, k: f64) -> f64 {
        Lognormal::new(self.deviation(k)).time_value(1.0, k.exp(), k)
    }

    /// The log vol. Beyond the quotes, a spline goes on along the broad shape.
    fn log_vol(&self, wing: f64) -> f64 {
        let nearest = wing.clamp(self.quoted[0], self.quoted[1]);
        let detail = self.spline.as_ref().map_or(0.0, |spline| spline.at(nearest) - self.shape.log_vol(nearest));
        self.shape.log_vol(wing) + detail
    }
}
