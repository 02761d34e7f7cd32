//! A surface that is free of static arbitrage by construction.
//!
//! At each expiry the underlying over its forward is a discrete variable of mean one, times an
//! independent lognormal (after "SANOS", arXiv:2601.11209). Any distribution is free of
//! butterfly arbitrage. Both factors increase in convex order with time, which rules out calendar arbitrage.

mod conflicts;
mod grid;
mod guide;
mod program;

use super::{Error, Smile};
use crate::parallel;
use crate::pricing::black;
use grid::Grid;

/// The lognormal's deviation, as a share of the smile's lowest. More would smooth away its shape.
const KERNEL_SHARE: f64 = 0.35;

/// The distribution at one time.
#[derive(Clone, Debug)]
pub struct Mixture {
    pub tau: f64,
    /// Values in increasing order, each with its probability.
    pub atoms: Vec<(f64, f64)>,
    pub kernel: f64,
}

/// The mixtures of smiles in order of expiry, and for each quote how far it was trusted.
pub fn fit(smiles: &[Smile], threads: usize) -> Result<(Vec<Mixture>, Vec<f64>), Error> {
    if smiles.is_empty() {
        return Err(Error::TooFewQuotes { needed: 1, given: 0 });
    }
    let guides = parallel::map(threads, smiles.iter(), guide::Guide::new)
        .into_iter()
        .collect::<Option<Vec<_>>>()
        .ok_or(Error::NoConvergence)?;
    let mut kernels: Vec<_> = guides.iter().map(|guide| KERNEL_SHARE * guide.lowest_deviation()).collect();
    (1..kernels.len()).rev().for_each(|later| kernels[later - 1] = kernels[later - 1].min(kernels[later]));
    let mut grids: Vec<Grid> = Vec::new();
    for (guide, &kernel) in guides.iter().zip(&kernels) {
        grids.push(Grid::new(guide, kernel, grids.last()));
    }
    let blocks = parallel::map(threads, grids.iter().zip(&guides), |(grid, guide)| grid.rows(guide));
    let mut values = program::solve(&grids, blocks, conflicts::first_weights(&guides))?;
    // The solver meets its constraints only to a tolerance. This makes them hold exactly.
    for index in 0..grids.len() {
        let (earlier, own) = values.split_at_mut(index);
        grids[index].repair(&mut own[0], earlier.last().map(|values| (&grids[index - 1], values.as_slice())));
    }
    let mixture = |((smile, grid), values): ((&Smile, &Grid), &Vec<f64>)| Mixture {
        tau: smile.tau,
        atoms: grid.atoms(values),
        kernel: grid.kernel,
    };
    let trust = guides.iter().flat_map(|guide| guide.trust()).collect();
    Ok((smiles.iter().zip(&grids).zip(&values).map(mixture).collect(), trust))
}

impl Mixture {
    pub fn time_value(&self, k: f64) -> f64 {
        let strike = k.exp();
        let term = |&(value, probability): &(f64, f64)| {
            let intrinsic = if k >= 0.0 { value - strike } else { strike - value };
            let distance = (strike / value).ln();
            let smoothing =
                if distance.abs() < 9.0 * self.kernel { value * black::time_value(distance, self.kernel) } else { 0.0 };
            probability * (intrinsic.max(0.0) + smoothing)
        };
        self.atoms.iter().map(term).sum()
    }

    /// Far beyond the last atom only the lognormal is left, and its vol is the floor.
    pub fn vol(&self, k: f64) -> f64 {
        black::deviation(k, self.time_value(k)).unwrap_or(0.0).max(self.kernel) / self.tau.sqrt()
    }

    /// The distribution at any time, from those at the expiries.
    ///
    /// Between two, each quantile moves in a straight line, which keeps the convex order and the smile's
    /// shape. Before the first they start from the forward. After the last, the lognormal takes up the variance.
    pub fn at(mixtures: &[Self], tau: f64) -> Self {
        let split = mixtures.partition_point(|mixture| mixture.tau < tau);
        let today = Self { tau: 0.0, atoms: vec![(1.0, 1.0)], kernel: 0.0 };
        let before = split.checked_sub(1).map_or(&today, |index| &mixtures[index]);
        let deviation = |mixture: &Self| if mixture.tau > 0.0 { mixture.vol(0.0) * mixture.tau.sqrt() } else { 0.0 };
        let Some(after) = mixtures.get(split) else {
            let kernel = before.kernel.hypot(deviation(before) * (tau / before.tau - 1.0).sqrt());
            return Self { tau, kernel, ..before.clone() };
        };
        if after.tau == tau {
            return after.clone();
        }
        let (start, end, elapsed) =
            (deviation(before), deviation(after), (tau - before.tau) / (after.tau - before.tau));
        let wanted = (start * start + elapsed * (end * end - start * start)).sqrt();
        let share = if (end - start).abs() > 1e-9 { (wanted - start) / (end - start) } else { elapsed };
        let between = |from: f64, to: f64| from + share * (to - from);
        let (mut atoms, mut later) = (Vec::new(), after.atoms.iter().copied());
        let mut partner = (0.0, 0.0);
        for &(value, mut left) in &before.atoms {
            while left > 0.0 {
                if partner.1 <= 0.0 {
                    partner = later.next().unwrap_or((partner.0, left));
                }
                let moved = left.min(partner.1);
                atoms.push((between(value, partner.0), moved));
                (left, partner.1) = (left - moved, partner.1 - moved);
            }
        }
        Self { tau, atoms, kernel: between(before.kernel, after.kernel) }
    }
}
