//! Heston's five parameters, by unweighted least squares in vol.

use super::least_squares::minimise;
use super::{Error, Smile};
use crate::parallel;
use crate::pricing::heston::{Effort, Heston};
use crate::simd::Level;

/// Of v0, kappa, theta, sigma and rho.
pub const BOUNDS: [(f64, f64); 5] = [(1e-6, 9.0), (1e-3, 100.0), (1e-6, 9.0), (1e-2, 25.0), (-0.999, 0.999)];

/// From a cold start: the variances of the nearest and the farthest expiry, and a typical equity skew.
pub fn fit(smiles: &[Smile], level: Level, threads: usize) -> Result<[f64; 5], Error> {
    let given = smiles.iter().map(|smile| smile.ks.len()).sum();
    let (Some(near), Some(far), 3..) = (smiles.first(), smiles.last(), given) else {
        return Err(Error::TooFewQuotes { needed: 3, given });
    };
    let (near, far) = (near.vol_at_the_money(), far.vol_at_the_money());
    let effort = Effort { tolerance: 1e-11, most_panels: 150, level };
    let residuals = |values: &[f64]| {
        let model = Heston::from_array(std::array::from_fn(|index| values[index]));
        let rows = |smile: &Smile| {
            let mut rows = model.vols(smile.tau, smile.ks, effort);
            rows.iter_mut().zip(smile.vols).for_each(|(row, vol)| row[0] -= vol);
            rows
        };
        parallel::map(threads, smiles.iter(), rows).concat().into_flattened()
    };
    let found = minimise(&[near * near, 3.0, far * far, 6.0 * near, -0.6], &BOUNDS, 1e-8, residuals)?;
    Ok(std::array::from_fn(|index| found.parameters[index]))
}
