//! The solution for all of an underlying's expiries, on one set of grids and with one weight on each quote.
//!
//! Each expiry is solved alone, and together with its neighbours only where they get in each other's way.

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
/// The factor by which the sides of a quote gain weight each time that it is pressed for.
const PRESSURE: f64 = 8.0;
/// The rise in a slice's objective up to which it is simply lifted to the one before.
const CHEAP_LIFT: f64 = 1.0;

/// How finely an expiry is drawn: its kernel, and the spacing of its atoms against the usual one.
#[derive(Clone, Copy, PartialEq)]
struct Resolution {
    kernel: f64,
    fineness: f64,
}

/// Each list has an entry for each expiry.
#[derive(Clone)]
pub(super) struct Attempt<'a> {
    guides: &'a [Guide<'a>],
    threads: usize,
    /// How far the guide reaches on each side, and the expiry up to this one that reaches furthest there.
    reaches: Vec<[f64; 2]>,
    widest: Vec<[usize; 2]>,
    resolutions: Vec<Resolution>,
    /// The factor on the weight of each quote's sides.
    pressures: Vec<Vec<f64>>,
    slices: Vec<Slice>,
    /// Whether it is solved together with the one before.
    tied: Vec<bool>,
    /// The slice's values, with every condition of no arbitrage met exactly.
    values: Vec<Vec<f64>>,
}

impl<'a> Attempt<'a> {
    /// The solution on the usual grids.
    pub fn first(guides: &'a [Guide], threads: usize) -> Result<Self, Error> {
        let (reaches, mut widest) = (guides.iter().map(grid::reach).collect::<Vec<_>>(), vec![[0; 2]; guides.len()]);
        for at in 1..guides.len() {
            let wider = |side: usize, before: usize| {
                if reaches[at][side].abs() < reaches[before][side].abs() { before } else { at }
            };
            widest[at] = [0, 1].map(|side| wider(side, widest[at - 1][side]));
        }
        let usual = |guide: &Guide| {
            let fineness = if guide.is_detailed() { DETAILED } else { 1.0 };
            Resolution { kernel: fineness * KERNEL_SHARE * guide.lowest_deviation(), fineness }
        };
        let resolutions = with_ordered_kernels(guides, guides.iter().map(usual).collect());
        let pressures = guides.iter().map(|guide| vec![1.0; guide.expiry.quotes.len()]).collect();
        let tied = vec![false; guides.len()];
        let mut attempt =
            Self { guides, threads, reaches, widest, resolutions, pressures, slices: vec![], tied, values: vec![] };
        let slices = parallel::map(threads, 0..guides.len(), |index| attempt.alone(index));
        attempt.slices = slices.into_iter().collect::<Result<_, _>>()?;
        attempt.settled(vec![false; guides.len()])
    }

    /// The solution with the grids of some expiries `halved`, and with more weight on each one's `pressed` quotes.
    pub fn redone(mut self, halved: &[bool], pressed: &[Vec<usize>]) -> Result<Self, Error> {
        // Where two slices press on each other, it is the coarseness of the earlier that takes up the room.
        let finer = |(index, &Resolution { kernel, fineness }): (usize, &Resolution)| {
            let is_in_the_way = self.tied.get(index + 1).is_some_and(|&tied| tied && halved[index + 1]);
            let share = if halved[index] || is_in_the_way { 0.5 } else { 1.0 };
            Resolution { kernel: share * kernel, fineness: share * fineness }
        };
        let finer = with_ordered_kernels(self.guides, self.resolutions.iter().enumerate().map(finer).collect());
        let before = std::mem::replace(&mut self.resolutions, finer);
        let mut is_changed: Vec<_> = before.iter().zip(&self.resolutions).map(|(old, new)| old != new).collect();
        for (index, places) in pressed.iter().enumerate() {
            places.iter().for_each(|&place| self.pressures[index][place] *= PRESSURE);
            is_changed[index] |= !places.is_empty();
        }
        let slices = std::mem::take(&mut self.slices);
        let redrawn = |(index, slice): (usize, Slice)| match is_changed[index] {
            false => Ok(slice),
            true if before[index] == self.resolutions[index] => {
                Ok(slice.pressed(&self.guides[index], &self.pressures[index]))
            }
            true => self.alone(index),
        };
        let slices = parallel::map(self.threads, slices.into_iter().enumerate(), redrawn);
        self.slices = slices.into_iter().collect::<Result<_, _>>()?;
        self.settled(is_changed)
    }

    /// Each slice with its values.
    pub fn solved(&self) -> impl Iterator<Item = (&Slice, &Vec<f64>)> {
        self.slices.iter().zip(&self.values)
    }

    pub fn mixtures(&self) -> Vec<Mixture> {
        let mixture = |(guide, (Slice { grid, .. }, values)): (&Guide, (&Slice, &Vec<f64>))| Mixture {
            tau: guide.expiry.tau,
            atoms: grid.atoms(values),
            kernel: grid.kernel,
        };
        self.guides.iter().zip(self.solved()).map(mixture).collect()
    }

    /// An expiry's slice, solved without its neighbours.
    fn alone(&self, index: usize) -> Result<Slice, Error> {
        let (guide, Resolution { kernel, fineness }) = (&self.guides[index], self.resolutions[index]);
        // The highest of the earlier tails is as a rule the last, or else the one that reaches furthest.
        let floor = |k: f64| {
            let Some(last) = index.checked_sub(1) else { return 0.0 };
            let (value, widest) = (self.guides[last].time_value(k), self.widest[last][usize::from(k > 0.0)]);
            if widest == last { value } else { value.max(self.guides[widest].time_value(k)) }
        };
        // A grid reaches at least as far as those before it, or it could not lie above them.
        let ends = [0, 1].map(|side| self.reaches[self.widest[index][side]][side]);
        let grid = Grid::new(guide, kernel, fineness, ends);
        let mut slice = Slice::new(guide, grid, &self.pressures[index], floor);
        program::solve(std::slice::from_mut(&mut slice)).map(|()| slice)
    }

    /// Solves each run of tied slices in which one `is_changed`, and ties more until all are in convex order.
    fn settled(mut self, mut is_changed: Vec<bool>) -> Result<Self, Error> {
        loop {
            let (mut runs, mut rest, mut start) = (Vec::new(), &mut *self.slices, 0);
            for length in self.tied.chunk_by(|_, &tied| tied).map(<[bool]>::len) {
                let (run, later) = rest.split_at_mut(length);
                if is_changed[start..start + length].contains(&true) {
                    runs.push(run);
                }
                (rest, start) = (later, start + length);
            }
            parallel::map(self.threads, runs.into_iter(), program::solve).into_iter().collect::<Result<(), _>>()?;
            (self.values, is_changed) = in_convex_order(&self.slices, &self.tied);
            if !is_changed.contains(&true) {
                return Ok(self);
            }
            self.tied.iter_mut().zip(&is_changed).for_each(|(tied, new)| *tied |= new);
        }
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

/// The slices' values with every condition of no arbitrage made exact, which the solver meets only to a tolerance;
/// and for each slice, whether that costs so much that it should now be tied to the one before.
fn in_convex_order(slices: &[Slice], tied: &[bool]) -> (Vec<Vec<f64>>, Vec<bool>) {
    let (mut ordered, mut newly_tied) = (Vec::<Vec<f64>>::new(), vec![false; slices.len()]);
    for (index, slice) in slices.iter().enumerate() {
        let mut values = slice.values.clone();
        slice.grid.make_convex(&mut values);
        if let Some(floor) = ordered.last() {
            let own = values.clone();
            slice.grid.lift(&mut values, &slices[index - 1].grid, floor);
            // If it is already tied to the one before, the floor comes from further back. Doubling the run each time
            // spares solving it again for every expiry that joins.
            if values != own
                && slice.cost(&values) > slice.cost(&own) + CHEAP_LIFT
                && let Some(loose) = (1..=index).rev().find(|&at| !tied[at])
            {
                let first = (2 * loose).saturating_sub(index).max(1);
                (first..=loose).for_each(|at| newly_tied[at] = !tied[at]);
            }
        }
        ordered.push(values);
    }
    (ordered, newly_tied)
}
