//! A surface that is free of static arbitrage by construction.
//!
//! At each expiry the underlying over its forward is a discrete variable of mean one, times an
//! independent lognormal (after "SANOS", arXiv:2601.11209). Any distribution is free of
//! butterfly arbitrage. Both factors increase in convex order with time, which rules out calendar arbitrage.
//!
//! `shapes` finds the broad smiles together, and a `guide` adds each one's detail. Each expiry is then a `slice` of
//! one quadratic `program`, on its own `grid` of atoms. It is solved alone, and with its neighbours only where they
//! get in each other's way.

pub mod batch;
mod conflicts;
mod distribution;
mod grid;
mod guide;
mod lognormal;
mod program;
mod shapes;
mod slice;

use super::Error;
use crate::parallel;
pub use distribution::Mixture;
use grid::Grid;
use guide::Guide;
use slice::Slice;

/// The lognormal's deviation, as a share of the smile's lowest. More would smooth away its shape.
const KERNEL_SHARE: f64 = 0.35;
/// The most that the lognormal takes of the variance that is added from one expiry to the next.
const KERNEL_GROWTH: f64 = 0.3;
/// A slice with more `misses` than this is tried on finer grids, for as long as each leaves at most this share.
const TOLERATED_MISSES: f64 = 0.5;
const WORTHWHILE: f64 = 0.6;
const MOST_HALVINGS: usize = 4;
/// The weight of an expiry that is in arbitrage with the others.
const ODD_WEIGHT: f64 = 1e-5;
/// The rise in a slice's objective up to which it is simply lifted to the one before.
const CHEAP_LIFT: f64 = 0.5;

/// A quote in implied vols. One without a `vol` is only a bound.
#[derive(Clone, Copy)]
pub struct Quote {
    pub k: f64,
    /// The vol of the mid, or NaN.
    pub vol: f64,
    /// How far `vol` may be from the truth: about half its spread.
    pub noise: f64,
    /// The vol of the bid, or zero.
    pub bid: f64,
    /// The vol of the ask, or infinity.
    pub ask: f64,
}

impl Quote {
    /// The vol that the quote points to and its noise as a share of that, unless it has only one side.
    fn centre(&self) -> Option<(f64, f64)> {
        if self.vol.is_finite() {
            return Some((self.vol, self.noise / self.vol));
        }
        // The truth is as likely at the edge of a wide quote as in its middle, so it counts for less than a mid.
        let centre = (self.bid * self.ask).sqrt();
        (centre > 0.0 && centre.is_finite()).then(|| (centre, 0.01 + 0.5 * (self.ask - self.bid) / centre))
    }

    /// The sides that it has: the bid's vol with -1, and the ask's with 1.
    fn sides(&self) -> impl Iterator<Item = (f64, f64)> {
        [(self.bid, -1.0), (self.ask, 1.0)].into_iter().filter(|side| side.0 > 0.0 && side.0.is_finite())
    }

    /// The least noise of a side, so that a locked market does not count as exact.
    fn least_noise(&self) -> f64 {
        if self.vol.is_finite() { self.noise } else { 0.01 * self.bid }
    }
}

/// One expiry's quotes, in order of `k`.
pub struct Expiry<'a> {
    pub tau: f64,
    pub quotes: &'a [Quote],
}

/// One underlying's surface.
#[derive(Default)]
pub struct Fitted {
    pub mixtures: Vec<Mixture>,
    /// For each expiry, the standard error of the vol at the money as a share of it.
    pub atm_errors: Vec<f64>,
    /// For each quote, the standard error of the fitted vol as a share of it.
    pub errors: Vec<f64>,
    /// For each quote, the share of its weight that it kept.
    pub trust: Vec<f64>,
}

/// Fits expiries in order. Those `on_futures` need not be in convex order, and as a rule are not in a crisis.
pub fn fit(expiries: &[Expiry], on_futures: bool, threads: usize) -> Result<Fitted, Error> {
    let shapes = shapes::fit(expiries).ok_or(Error::NoTwoSidedQuote)?;
    let wings = || shapes.iter().flat_map(|shape| shape.points.wings.iter().copied());
    let quoted = [wings().fold(0.0, f64::min), wings().fold(0.0, f64::max)];
    let guides =
        parallel::map(threads, expiries.iter().zip(&shapes), |(expiry, shape)| Guide::new(expiry, shape, quoted));
    let slices = if on_futures {
        let apart = parallel::map(threads, guides.chunks(1), |guide| in_convex_order(guide, 1));
        apart.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect()
    } else {
        in_convex_order(&guides, threads)?
    };
    let mixture = |(expiry, Slice { grid, values, .. }): (&Expiry, &Slice)| Mixture {
        tau: expiry.tau,
        atoms: grid.atoms(values),
        kernel: grid.kernel,
    };
    Ok(Fitted {
        mixtures: expiries.iter().zip(&slices).map(mixture).collect(),
        atm_errors: guides.iter().map(|guide| guide.error(0.0)).collect(),
        errors: guides.iter().flat_map(|guide| guide.expiry.quotes.iter().map(|quote| guide.error(quote.k))).collect(),
        trust: guides.iter().flat_map(|guide| guide.trust.iter().copied()).collect(),
    })
}

fn in_convex_order(guides: &[Guide], threads: usize) -> Result<Vec<Slice>, Error> {
    let agreeing = conflicts::agreeing(guides);
    let mut slices = each_alone(guides, &agreeing, threads)?;
    slices.iter_mut().zip(agreeing).filter(|(_, agrees)| !agrees).for_each(|(slice, _)| slice.weaken(ODD_WEIGHT));
    // Whether each slice is solved together with the one before.
    let mut tied = vec![false; slices.len()];
    loop {
        let (mut lifted, mut newly_tied) = (Vec::<Vec<f64>>::new(), vec![false; slices.len()]);
        for (index, slice) in slices.iter().enumerate() {
            // The solver meets its conditions only to a tolerance. This makes them hold exactly.
            let mut values = slice.values.clone();
            slice.grid.make_convex(&mut values);
            if let Some(floor) = lifted.last() {
                let cost = slice.cost(&values);
                slice.grid.lift(&mut values, &slices[index - 1].grid, floor);
                let is_dear = slice.cost(&values) > cost + CHEAP_LIFT;
                // If it is already tied to the one before, the floor comes from further back.
                if let Some(loose) = (1..=index).rev().find(|&at| is_dear && !tied[at]) {
                    newly_tied[loose] = true;
                }
            }
            lifted.push(values);
        }
        if !newly_tied.contains(&true) {
            slices.iter_mut().zip(lifted).for_each(|(slice, values)| slice.values = values);
            return Ok(slices);
        }
        tied.iter_mut().zip(&newly_tied).for_each(|(tied, new)| *tied |= new);
        let (mut runs, mut rest, mut start) = (Vec::new(), slices.as_mut_slice(), 0);
        for length in tied.chunk_by(|_, &tied| tied).map(<[bool]>::len) {
            let (run, later) = rest.split_at_mut(length);
            if newly_tied[start..start + length].contains(&true) {
                runs.push(run);
            }
            (rest, start) = (later, start + length);
        }
        let solve = |run: &mut [Slice]| program::solve(run).and_then(|()| program::solve_robustly(run));
        parallel::map(threads, runs.into_iter(), solve).into_iter().collect::<Result<(), _>>()?;
    }
}

/// Each expiry's own best fit, on the coarsest grid that follows its quotes, with kernels that grow with time.
fn each_alone(guides: &[Guide], agreeing: &[bool], threads: usize) -> Result<Vec<Slice>, Error> {
    // A grid reaches at least as far as those before it, or it could not lie above them.
    let mut ends: Vec<_> = guides.iter().map(grid::reach).collect();
    (1..ends.len()).for_each(|at| ends[at] = [ends[at][0].min(ends[at - 1][0]), ends[at][1].max(ends[at - 1][1])]);
    let solved = |index: usize, kernel: f64, fineness: f64| {
        let earlier = || (0..index).rev().filter(|&at| agreeing[at]).take(3);
        let floor = |k: f64| earlier().map(|at| guides[at].time_value(k)).fold(0.0, f64::max);
        let grid = Grid::new(&guides[index], kernel, fineness, ends[index]);
        let mut slice = [Slice::new(&guides[index], grid, floor)];
        program::solve(&mut slice)?;
        let [slice] = slice;
        Ok::<_, Error>((slice, fineness))
    };
    let refined = |(index, kernel): (usize, f64)| {
        let mut best = solved(index, kernel, 1.0)?;
        for _ in 0..MOST_HALVINGS {
            let misses = best.0.misses();
            if misses < TOLERATED_MISSES {
                break;
            }
            let finer = solved(index, 0.5 * best.0.grid.kernel, 0.5 * best.1)?;
            if finer.0.misses() > WORTHWHILE * misses {
                break;
            }
            best = finer;
        }
        Ok(best)
    };
    let wanted = ordered_kernels(guides, guides.iter().map(|guide| KERNEL_SHARE * guide.lowest_deviation()).collect());
    let first = parallel::map(threads, wanted.into_iter().enumerate(), refined)
        .into_iter()
        .collect::<Result<Vec<_>, Error>>()?;
    let kernels = ordered_kernels(guides, first.iter().map(|(slice, _)| slice.grid.kernel).collect());
    let finished = |(index, (slice, fineness)): (usize, (Slice, f64))| {
        let mut slice =
            if kernels[index] < slice.grid.kernel { solved(index, kernels[index], fineness)?.0 } else { slice };
        program::solve_robustly(std::slice::from_mut(&mut slice))?;
        Ok(slice)
    };
    parallel::map(threads, first.into_iter().enumerate(), finished).into_iter().collect()
}

/// The largest kernels, up to those wanted, that grow with time and leave most of the new variance to the atoms.
fn ordered_kernels(guides: &[Guide], mut kernels: Vec<f64>) -> Vec<f64> {
    for later in (1..kernels.len()).rev() {
        kernels[later - 1] = kernels[later - 1].min(kernels[later]);
    }
    let variances: Vec<_> = guides.iter().map(|guide| guide.deviation(0.0).powi(2)).collect();
    for later in 1..kernels.len() {
        let added = KERNEL_GROWTH * (variances[later] - variances[later - 1]).max(0.0);
        kernels[later] = kernels[later].min((kernels[later - 1].powi(2) + added).sqrt().max(kernels[later - 1]));
    }
    kernels
}
