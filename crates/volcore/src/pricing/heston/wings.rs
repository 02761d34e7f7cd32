//! Vols where Heston's price is too small for the integral to resolve.
//!
//! Total variance becomes linear in the far wings (Lee, 2004), so it is carried on from the last strike that resolves.

use super::{Effort, Heston};
use crate::pricing::{STEEPEST_WING, black};

/// The ratio of neighbouring strikes' `k` in the search for that last one. The ladder is fixed, so that a vol
/// does not depend on which others were asked for.
const RUNG: f64 = 1.1;

impl Heston {
    pub fn surface_vols(&self, tau: f64, ks: &[f64], effort: Effort) -> Vec<f64> {
        let values = self.time_values(tau, ks, effort);
        let mut lines = [None; 2];
        let to_vol = |(&k, values): (&f64, [f64; 6])| {
            let bound = effort.deviation(k, values[0]);
            if values[0] > effort.floor(k) {
                return bound / tau.sqrt();
            }
            let line = lines[usize::from(k > 0.0)].get_or_insert_with(|| {
                self.last_line(tau, ks.iter().fold(k, |far, &k| if k / far > 1.0 { k } else { far }), effort)
            });
            line.map_or(bound, |[edge, variance, slope]| (variance + slope * (k - edge).abs()).sqrt().min(bound))
                / tau.sqrt()
        };
        ks.iter().zip(values).map(to_vol).collect()
    }

    /// The last `k` on the way to `farthest` that resolves, and the total variance and its outward slope there.
    fn last_line(&self, tau: f64, farthest: f64, effort: Effort) -> Option<[f64; 3]> {
        let first = (0.1 * self.variance(tau).sqrt()).max(1e-9).copysign(farthest);
        let ladder: Vec<_> =
            std::iter::successors(Some(first), |k| Some(k * RUNG)).take_while(|k| k.abs() < farthest.abs()).collect();
        let values = self.time_values(tau, &ladder, effort);
        let resolved = ladder.iter().zip(&values).take_while(|&(&k, values)| values[0] > effort.floor(k)).count();
        let point = |rung: usize| Some((ladder[rung], black::deviation(ladder[rung], values[rung][0]).ok()?.powi(2)));
        let ((inner, before), (edge, variance)) = (point(resolved.checked_sub(2)?)?, point(resolved - 1)?);
        Some([edge, variance, ((variance - before) / (edge - inner).abs()).clamp(0.0, STEEPEST_WING)])
    }
}
