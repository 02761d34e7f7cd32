//! The solution for all of an underlying's expiries, on the coarsest grids that follow its quotes.
//!
//! Each expiry is solved alone, and together with its neighbours only where they get in each other's way. Where quotes
//! are then missed, as on a density with two humps, the grids are halved and it is all done again.

use super::grid::{self, Grid};
use super::guide::Guide;
use super::slice::Slice;
use super::{Mixture, program};
use crate::calibrate::Error;
use crate::parallel;

/// The lognormal's deviation, as a share of the smile's lowest. More would smooth away its shape.
const KERNEL_SHARE: f64 = 0.38;
/// The most that the lognormal takes of the variance that is added from one expiry to the next.
const KERNEL_GROWTH: f64 = 0.3;
/// The fineness at which an expiry starts if its quotes show detail. That of the others is one.
const DETAILED: f64 = 0.7;
/// Slices with more `misses` than this get finer grids, for as long as each halving leaves at most this share of them.
const TOLERATED_MISSES: f64 = 0.5;
const WORTHWHILE: f64 = 0.7;
const MOST_HALVINGS: usize = 4;
/// The rise in a slice's objective up to which it is simply lifted to the one before.
const CHEAP_LIFT: f64 = 1.0;

/// How finely an expiry is drawn: its kernel, and the spacing of its atoms against the usual one.
#[derive(Clone, Copy, PartialEq)]
struct Resolution {
    kernel: f64,
    fineness: f64,
}

/// Mixtures in convex order, one for each guide.
pub(super) fn mixtures(guides: &[Guide], threads: usize) -> Result<Vec<Mixture>, Error> {
    // A grid reaches at least as far as those before it, or it could not lie above them.
    let mut ends: Vec<_> = guides.iter().map(grid::reach).collect();
    (1..ends.len()).for_each(|at| ends[at] = [ends[at][0].min(ends[at - 1][0]), ends[at][1].max(ends[at - 1][1])]);
    let alone = |index: usize, Resolution { kernel, fineness }| {
        let floor = |k: f64| guides[..index].iter().map(|guide| guide.time_value(k)).fold(0.0, f64::max);
        let mut slice = Slice::new(&guides[index], Grid::new(&guides[index], kernel, fineness, ends[index]), floor);
        program::solve(std::slice::from_mut(&mut slice)).map(|()| slice)
    };
    let first = |guide: &Guide| {
        let fineness = if guide.is_detailed() { DETAILED } else { 1.0 };
        Resolution { kernel: fineness * KERNEL_SHARE * guide.lowest_deviation(), fineness }
    };
    let mut resolutions = with_ordered_kernels(guides, guides.iter().map(first).collect());
    let slices =
        parallel::map(threads, resolutions.iter().enumerate(), |(index, &resolution)| alone(index, resolution));
    let mut slices = slices.into_iter().collect::<Result<Vec<_>, _>>()?;
    let mut best = Solution::of(guides, &mut slices, threads)?;
    for _ in 0..MOST_HALVINGS {
        let is_missed: Vec<_> = best.misses.iter().map(|&misses| misses > TOLERATED_MISSES).collect();
        if !is_missed.contains(&true) {
            break;
        }
        // Where two slices press on each other, it is the coarseness of the earlier that takes up the room.
        let halved = |(index, &Resolution { kernel, fineness }): (usize, &Resolution)| {
            let presses = best.tied.get(index + 1).is_some_and(|&tied| tied && is_missed[index + 1]);
            let share = if is_missed[index] || presses { 0.5 } else { 1.0 };
            Resolution { kernel: share * kernel, fineness: share * fineness }
        };
        let finer = with_ordered_kernels(guides, resolutions.iter().enumerate().map(halved).collect());
        let redone =
            |(index, slice)| if finer[index] == resolutions[index] { Ok(slice) } else { alone(index, finer[index]) };
        slices =
            parallel::map(threads, slices.into_iter().enumerate(), redone).into_iter().collect::<Result<_, _>>()?;
        let next = Solution::of(guides, &mut slices, threads)?;
        if next.misses.iter().sum::<f64>() > WORTHWHILE * best.misses.iter().sum::<f64>() {
            break;
        }
        (best, resolutions) = (next, finer);
    }
    Ok(best.mixtures)
}

/// The largest kernels, up to those wanted, that grow with time and leave most of the new variance to the atoms.
fn with_ordered_kernels(guides: &[Guide], mut wanted: Vec<Resolution>) -> Vec<Resolution> {
    for later in (1..wanted.len()).rev() {
        wanted[later - 1].kernel = wanted[later - 1].kernel.min(wanted[later].kernel);
    }
    let variances: Vec<_> = guides.iter().map(|guide| guide.deviation(0.0).powi(2)).collect();
    for later in 1..wanted.len() {
        let added = KERNEL_GROWTH * (variances[later] - variances[later - 1]).max(0.0);
        wanted[later].kernel = wanted[later].kernel.min(wanted[later - 1].kernel.hypot(added.sqrt()));
    }
    wanted
}

/// The best fit on one set of grids. Each vector has an entry for each expiry.
struct Solution {
    mixtures: Vec<Mixture>,
    misses: Vec<f64>,
    /// Whether it was solved together with the one before.
    tied: Vec<bool>,
}

impl Solution {
    /// The solution, from slices that have been solved alone.
    fn of(guides: &[Guide], slices: &mut [Slice], threads: usize) -> Result<Self, Error> {
        let mut tied = vec![false; slices.len()];
        loop {
            let (values, newly_tied) = in_convex_order(slices, &tied);
            if !newly_tied.contains(&true) {
                let mixture = |(guide, (Slice { grid, .. }, values)): (&Guide, (&Slice, &Vec<f64>))| Mixture {
                    tau: guide.expiry.tau,
                    atoms: grid.atoms(values),
                    kernel: grid.kernel,
                };
                let solved = || slices.iter().zip(&values);
                let misses = solved().map(|(slice, values)| slice.misses(values)).collect();
                return Ok(Self { mixtures: guides.iter().zip(solved()).map(mixture).collect(), misses, tied });
            }
            tied.iter_mut().zip(&newly_tied).for_each(|(tied, new)| *tied |= new);
            let (mut runs, mut rest, mut start) = (Vec::new(), &mut *slices, 0);
            for length in tied.chunk_by(|_, &tied| tied).map(<[bool]>::len) {
                let (run, later) = rest.split_at_mut(length);
                if newly_tied[start..start + length].contains(&true) {
                    runs.push(run);
                }
                (rest, start) = (later, start + length);
            }
            parallel::map(threads, runs.into_iter(), program::solve).into_iter().collect::<Result<(), _>>()?;
        }
    }
}

/// The slices' values with every condition of no arbitrage made exact, which the solver meets only to a tolerance;
/// and for each slice, whether that costs so much that it should now be tied to the one before.
fn in_convex_order(slices: &[Slice], tied: &[bool]) -> (Vec<Vec<f64>>, Vec<bool>) {
    let (mut ordered, mut newly_tied) = (Vec::<Vec<f64>>::new(), vec![false; slices.len()]);
    for (index, slice) in slices.iter().enumerate() {
        let mut values = slice.values.clone();
        slice.grid.make_convex(&mut values);
        if let Some(floor) = ordered.last() {
            let cost = slice.cost(&values);
            slice.grid.lift(&mut values, &slices[index - 1].grid, floor);
            // If it is already tied to the one before, the floor comes from further back.
            if slice.cost(&values) > cost + CHEAP_LIFT
                && let Some(loose) = (1..=index).rev().find(|&at| !tied[at])
            {
                newly_tied[loose] = true;
            }
        }
        ordered.push(values);
    }
    (ordered, newly_tied)
}
