//! The solution for all of an underlying's expiries, on the coarsest grids that follow its quotes.
//!
//! Each expiry is solved alone, and together with its neighbours only where they get in each other's way. Where quotes
//! are then missed, as on a density with two humps, the grids are halved and it is all done again. Quotes that
//! are still missed narrowly are pressed for: they get more weight, until the fit passes through them.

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
/// While more than this share of the quotes is narrowly missed, their sides' weight is raised by `PRESSURE`.
const TOLERATED_SHARE: f64 = 0.03;
const PRESSURE: f64 = 8.0;
/// The most by which a quote is missed narrowly, in spreads.
const WITHIN_REACH: f64 = 1.0;
/// For each round of that, whether the grids of the expiries with such a quote are halved too.
const PRESSINGS: [bool; 3] = [false, true, false];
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
    let (attempt, solution) = refined(Attempt::first(guides, threads)?)?;
    Ok(pressed(attempt, solution))
}

/// The attempt on the finest grids that are worthwhile, and its solution.
fn refined(mut attempt: Attempt) -> Result<(Attempt, Solution), Error> {
    let mut best = attempt.solution()?;
    for _ in 0..MOST_HALVINGS {
        let is_missed: Vec<_> = best.misses.iter().map(|&misses| misses > TOLERATED_MISSES).collect();
        if !is_missed.contains(&true) {
            break;
        }
        let mut finer = attempt.redone(attempt.halved(&is_missed, &best.tied), &[])?;
        let next = finer.solution()?;
        if next.misses.iter().sum::<f64>() > WORTHWHILE * best.misses.iter().sum::<f64>() {
            break;
        }
        (attempt, best) = (finer, next);
    }
    Ok((attempt, best))
}

/// The mixtures that miss the fewest quotes, as those that are narrowly missed get ever more weight.
fn pressed(mut attempt: Attempt, mut last: Solution) -> Vec<Mixture> {
    let quotes = attempt.guides.iter().flat_map(|guide| guide.expiry.quotes).filter(|quote| quote.vol.is_finite());
    let tolerated = (TOLERATED_SHARE * quotes.count() as f64) as usize;
    let (mut fewest, mut best) = (last.outside, std::mem::take(&mut last.mixtures));
    for is_halving in PRESSINGS {
        if last.near_misses.iter().map(Vec::len).sum::<usize>() <= tolerated {
            break;
        }
        let is_missed: Vec<_> = last.near_misses.iter().map(|places| is_halving && !places.is_empty()).collect();
        let Ok(mut next) = attempt.redone(attempt.halved(&is_missed, &last.tied), &last.near_misses) else { break };
        let Ok(solution) = next.solution() else { break };
        (attempt, last) = (next, solution);
        if last.outside < fewest {
            (fewest, best) = (last.outside, std::mem::take(&mut last.mixtures));
        }
    }
    best
}

/// Each expiry's slice, with what it was drawn from.
struct Attempt<'a> {
    guides: &'a [Guide<'a>],
    threads: usize,
    ends: Vec<[f64; 2]>,
    resolutions: Vec<Resolution>,
    pressures: Vec<Vec<f64>>,
    slices: Vec<Slice>,
}

impl<'a> Attempt<'a> {
    fn first(guides: &'a [Guide], threads: usize) -> Result<Self, Error> {
        // A grid reaches at least as far as those before it, or it could not lie above them.
        let mut ends: Vec<_> = guides.iter().map(grid::reach).collect();
        (1..ends.len()).for_each(|at| ends[at] = [ends[at][0].min(ends[at - 1][0]), ends[at][1].max(ends[at - 1][1])]);
        let usual = |guide: &Guide| {
            let fineness = if guide.is_detailed() { DETAILED } else { 1.0 };
            Resolution { kernel: fineness * KERNEL_SHARE * guide.lowest_deviation(), fineness }
        };
        let resolutions = with_ordered_kernels(guides, guides.iter().map(usual).collect());
        let pressures = guides.iter().map(|guide| vec![1.0; guide.expiry.quotes.len()]).collect();
        Self { guides, threads, ends, resolutions, pressures, slices: vec![] }.drawn(|_| None)
    }

    /// The resolutions, with those of some expiries twice as fine.
    fn halved(&self, is_missed: &[bool], tied: &[bool]) -> Vec<Resolution> {
        // Where two slices press on each other, it is the coarseness of the earlier that takes up the room.
        let halved = |(index, &Resolution { kernel, fineness }): (usize, &Resolution)| {
            let presses = tied.get(index + 1).is_some_and(|&tied| tied && is_missed[index + 1]);
            let share = if is_missed[index] || presses { 0.5 } else { 1.0 };
            Resolution { kernel: share * kernel, fineness: share * fineness }
        };
        with_ordered_kernels(self.guides, self.resolutions.iter().enumerate().map(halved).collect())
    }

    /// The attempt at other resolutions, and with more weight on the quotes that each expiry has in `pressed`.
    fn redone(&self, resolutions: Vec<Resolution>, pressed: &[Vec<usize>]) -> Result<Self, Error> {
        let mut pressures = self.pressures.clone();
        for (pressures, places) in pressures.iter_mut().zip(pressed) {
            places.iter().for_each(|&place| pressures[place] *= PRESSURE);
        }
        let is_same: Vec<_> = (0..pressures.len())
            .map(|at| resolutions[at] == self.resolutions[at] && pressures[at] == self.pressures[at])
            .collect();
        let next = Self { ends: self.ends.clone(), resolutions, pressures, slices: vec![], ..*self };
        next.drawn(|index| is_same[index].then(|| self.slices[index].clone()))
    }

    /// The attempt with its slices. Those that are not `known` are each solved alone.
    fn drawn(self, known: impl Fn(usize) -> Option<Slice> + Sync) -> Result<Self, Error> {
        let alone = |index: usize| {
            let (guide, Resolution { kernel, fineness }) = (&self.guides[index], self.resolutions[index]);
            let floor = |k: f64| self.guides[..index].iter().map(|guide| guide.time_value(k)).fold(0.0, f64::max);
            let grid = Grid::new(guide, kernel, fineness, self.ends[index]);
            let mut slice = Slice::new(guide, grid, &self.pressures[index], floor);
            program::solve(std::slice::from_mut(&mut slice)).map(|()| slice)
        };
        let slices =
            parallel::map(self.threads, 0..self.guides.len(), |index| known(index).map_or_else(|| alone(index), Ok));
        Ok(Self { slices: slices.into_iter().collect::<Result<_, _>>()?, ..self })
    }

    fn solution(&mut self) -> Result<Solution, Error> {
        Solution::of(self.guides, &mut self.slices, self.threads)
    }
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

/// The best fit on one set of grids. Each list has an entry for each expiry.
struct Solution {
    mixtures: Vec<Mixture>,
    misses: Vec<f64>,
    /// The places of the quotes that it misses by less than `WITHIN_REACH`.
    near_misses: Vec<Vec<usize>>,
    /// The number of all the quotes that it misses.
    outside: usize,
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
                let missed: Vec<_> = solved().map(|(slice, values)| slice.outside(values)).collect();
                let near = |missed: &Vec<(usize, f64)>| {
                    missed.iter().filter(|miss| miss.1 < WITHIN_REACH).map(|miss| miss.0).collect()
                };
                let (near_misses, outside) = (missed.iter().map(near).collect(), missed.iter().map(Vec::len).sum());
                return Ok(Self {
                    mixtures: guides.iter().zip(solved()).map(mixture).collect(),
                    misses,
                    near_misses,
                    outside,
                    tied,
                });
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
