//! Raw SVI (Gatheral, 2004): `w(k) = a + b (rho (k - m) + sqrt((k - m)^2 + sigma^2))`.

use super::least_squares::minimise;
use super::{Error, Smile};
use crate::pricing::STEEPEST_WING;

/// Quotes at the money count this much more than the wings, so that cutting a wing off does not move the middle.
const MIDDLE_EMPHASIS: f64 = 3.0;

/// A wing that no quote reaches would go anywhere, so a steep one costs a little, in vol.
const WING_RESTRAINT: f64 = 0.002;

/// `a`, `b`, `rho`, `m` and `sigma`.
#[derive(Clone, Copy)]
pub struct Svi(pub [f64; 5]);

impl Svi {
    pub fn total_variance(&self, k: f64) -> f64 {
        let [a, b, rho, m, _] = self.0;
        a + b * (rho * (k - m) + self.radius(k))
    }

    /// The formula's root. Nothing here can overflow, so it does without the slow care of `hypot`.
    fn radius(&self, k: f64) -> f64 {
        let [.., m, sigma] = self.0;
        ((k - m).powi(2) + sigma * sigma).sqrt()
    }

    /// From the smallest variance and the slopes of the two wings, which are easy to bound.
    fn from_wings(values: &[f64]) -> Self {
        let [least, left, right, m, sigma] = std::array::from_fn(|index| values[index]);
        Self([least - sigma * (left * right).sqrt(), 0.5 * (left + right), (right - left) / (left + right), m, sigma])
    }
}

pub fn fit(smile: &Smile) -> Result<Svi, Error> {
    if smile.ks.len() < 5 {
        return Err(Error::TooFewQuotes { needed: 5, given: smile.ks.len() });
    }
    let deviation = smile.vol_at_the_money() * smile.tau.sqrt();
    let least = smile.vols.iter().fold(f64::INFINITY, |least, vol| least.min(vol * vol * smile.tau));
    let bounds = [
        (1e-3 * least, 4.0 * least),
        (1e-9, STEEPEST_WING),
        (1e-9, STEEPEST_WING),
        (-10.0 * deviation, 10.0 * deviation),
        (0.01 * deviation, 20.0 * deviation),
    ];
    let weights: Vec<_> =
        smile.ks.iter().map(|k| 1.0 + MIDDLE_EMPHASIS * (-4.0 * (k / deviation).powi(2)).exp()).collect();
    let residuals = |values: &[f64]| {
        let (svi, [_, left, right, m, sigma]) = (Svi::from_wings(values), std::array::from_fn(|index| values[index]));
        let (balance, mean_slope) = ((right / left).sqrt(), (left * right).sqrt());
        let row = |((&k, quoted), weight): ((&f64, &f64), &f64)| {
            let (vol, shift, radius) = ((svi.total_variance(k) / smile.tau).sqrt(), k - m, svi.radius(k));
            let per_variance = weight / (2.0 * vol * smile.tau);
            [
                weight * (vol - quoted),
                per_variance,
                per_variance * 0.5 * (radius - shift - sigma * balance),
                per_variance * 0.5 * (radius + shift - sigma / balance),
                per_variance * 0.5 * (left - right - (left + right) * shift / radius),
                per_variance * (0.5 * (left + right) * sigma / radius - mean_slope),
            ]
        };
        let pull = WING_RESTRAINT / deviation;
        let restraint = [[pull * left, 0.0, pull, 0.0, 0.0, 0.0], [pull * right, 0.0, 0.0, pull, 0.0, 0.0]];
        let rows: Vec<_> = smile.ks.iter().zip(smile.vols).zip(&weights).map(row).chain(restraint).collect();
        rows.into_flattened()
    };
    let starts = [(0.5, 0.8), (0.0, 2.0), (-0.5, 0.5)]
        .map(|(m, sigma)| [0.9 * least, 0.6 * deviation, 0.3 * deviation, m * deviation, sigma * deviation]);
    let found = starts.iter().filter_map(|start| minimise(start, &bounds, 1e-7, residuals).ok());
    found
        .min_by(|a, b| a.squares.total_cmp(&b.squares))
        .map(|best| Svi::from_wings(&best.parameters))
        .ok_or(Error::NoConvergence)
}
