//! The smooth anchor: a baseline smile for each expiry, and earlier days' residuals against theirs, smoothed.

use super::smiles::Smiles;
use super::tails::tail_inputs;
use super::{Strikes, asinh, in_lanes, in_shares, rows_of, vector_of};
use crate::simd::{Level, math::exp};
use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

const KNOTS: [f32; 6] = [-3.0, -2.0, -1.0, 0.0, 0.6, 1.2];
/// The functions of the wing that a baseline smile is a sum of.
pub const BENDS: usize = KNOTS.len() + 2;
/// The log residual beyond which a quote is more likely bad than a market, and fades from the average.
const JUNK: f32 = 0.3;
/// Residuals are binned by wing, and by the log of years from a day to three years.
const WINGS: Axis = Axis { first: -4.0, last: 2.4, cells: 65 };
const TERMS: Axis = Axis { first: -5.899_897_6, last: 1.098_612_3, cells: 48 };
/// The cells of the longer axis, in whole vectors.
const CELLS: usize = 80;
const NEGLIGIBLE: f32 = 1e-7;
const SMOOTHERS: [Smoother; 4] = [
    Smoother { wing_width: 0.25, term_width: 0.3, half_life: 4.0, prior_weight: 0.1 },
    Smoother { wing_width: 0.1, term_width: 0.15, half_life: 4.0, prior_weight: 0.1 },
    Smoother { wing_width: 0.5, term_width: 0.5, half_life: 0.4, prior_weight: 1.0 },
    Smoother { wing_width: 0.18, term_width: 0.17, half_life: 0.4, prior_weight: 0.5 },
];
/// Each smoother's kernels along the wings and along the terms.
static KERNELS: LazyLock<[[Vec<Line>; 2]; 4]> =
    LazyLock::new(|| SMOOTHERS.map(|one| [WINGS.kernel(one.wing_width), TERMS.kernel(one.term_width)]));

type Line = [f32; CELLS];
/// Along the wings: weighted sums of residuals, and sums of their weights.
type Sums = [Line; 2];

/// One way to average earlier days' residuals. Each falls back on the one before it where quotes are few.
struct Smoother {
    wing_width: f32,
    term_width: f32,
    /// In days with quotes.
    half_life: f32,
    prior_weight: f32,
}

struct Axis {
    first: f32,
    last: f32,
    cells: usize,
}

/// A value's cell, and the share of it that goes to the next.
#[derive(Clone, Copy)]
struct Cell(usize, f32);

impl Axis {
    fn step(&self) -> f32 {
        (self.last - self.first) / (self.cells - 1) as f32
    }

    fn cell(&self, value: f32) -> Cell {
        Cell::at(((value - self.first) / self.step()).max(0.0).min(self.last_position()))
    }

    /// The values in steps from the first cell, held short of the last.
    #[inline(always)]
    fn positions<S: Simd>(&self, values: S::f32s) -> S::f32s {
        ((values - self.first) / self.step()).max_precise(0.0).min(self.last_position())
    }

    fn last_position(&self) -> f32 {
        self.cells as f32 - 1.001
    }

    /// For each cell, a Gaussian around it that is cut off at five widths.
    fn kernel(&self, width: f32) -> Vec<Line> {
        let weight = |distance: f32| if distance < 4.9999 { (-0.5 * distance * distance).exp() } else { 0.0 };
        let line = |cell: usize| std::array::from_fn(|other| weight(cell.abs_diff(other) as f32 * self.step() / width));
        (0..self.cells).map(line).collect()
    }
}

impl Cell {
    #[inline(always)]
    fn at(position: f32) -> Self {
        Self(position as u8 as usize, position - position.floor())
    }

    #[inline(always)]
    fn read(self, line: &Line) -> f32 {
        (1.0 - self.1) * line[self.0] + self.1 * line[self.0 + 1]
    }
}

/// A line's values at positions between its cells.
#[inline(always)]
fn read_lanes<S: Simd>(line: &Line, positions: S::f32s) -> S::f32s {
    let (cells, share) = (positions.to_int::<S::i32s>(), positions - positions.floor());
    let below = S::f32s::from_fn(positions.token(), |lane| line[cells[lane] as usize % (WINGS.cells - 1)]);
    let above = S::f32s::from_fn(positions.token(), |lane| line[cells[lane] as usize % (WINGS.cells - 1) + 1]);
    below + (above - below) * share
}

/// A constant, a line, and rounded hinges.
#[inline(always)]
fn bends<S: Simd>(wings: S::f32s) -> [S::f32s; BENDS] {
    let mut bends = [S::f32s::splat(wings.token(), 1.0); BENDS];
    bends[1] = wings;
    for (bend, knot) in bends[2..].iter_mut().zip(KNOTS) {
        let past = wings - knot;
        *bend = ((past * past + 0.35 * 0.35).sqrt() + past) * 0.5;
    }
    bends
}

/// The bends at each wing.
#[simd]
pub fn bends_at<S: Simd>(simd: S, wings: &[f64]) -> Vec<[f32; BENDS]> {
    let mut rows = Vec::with_capacity(wings.len());
    for wings in wings.chunks(S::f32s::LEN) {
        let bends = bends::<S>(vector_of(simd, wings.iter().map(|&wing| wing as f32)));
        rows.extend((0..wings.len()).map(|lane| bends.map(|bend| bend[lane])));
    }
    rows
}

/// An expiry's smile before any quote is read.
pub struct Baseline {
    /// The standard deviation to expiry at the day's level of vol.
    pub deviation: f32,
    /// The log of its term, held within what training saw.
    pub term: f32,
    /// The coefficients of the `bends` in its log vol.
    pub coefficients: [f32; BENDS],
    /// The wings beyond which it is flat.
    pub wings: (f32, f32),
}

impl Baseline {
    /// The wings of logs of strike over spot, the same held within its range, and the log vols there.
    #[inline(always)]
    fn at<S: Simd>(&self, x: S::f32s) -> [S::f32s; 3] {
        let wings = asinh::<S>(x / self.deviation);
        let (held, mut log_vols) = (wings.max(self.wings.0).min(self.wings.1), S::f32s::splat(x.token(), 0.0));
        for (bend, factor) in bends::<S>(held).into_iter().zip(self.coefficients) {
            log_vols += bend * factor;
        }
        [wings, held, log_vols]
    }
}

inputs! {
    /// A contract on its anchor.
    Placed {
        /// The inverse hyperbolic sine of its standard deviations from the spot.
        wing,
        /// The log of the anchor's vol.
        log_vol,
        /// What each smoother of earlier days' residuals adds to that, after those before it.
        smoother_0,
        smoother_1,
        smoother_2,
        smoother_3,
        /// The weight of the quotes under the last smoother.
        support,
        /// Two of the `TailInputs` at the anchor's vol.
        cheapness,
        tick_lift,
    }
}

/// The values of `Placed` for one contract.
pub type PlacedRow = [f32; Placed::NAMES.len()];

impl Placed {
    /// Some contracts' rows as vectors.
    #[inline(always)]
    pub(super) fn in_lanes<S: Simd>(simd: S, rows: &[PlacedRow]) -> Placed<S::f32s> {
        let mut columns = [S::f32s::splat(simd, 0.0); Self::NAMES.len()];
        for (column, values) in columns.iter_mut().enumerate() {
            *values = vector_of(simd, rows.iter().map(|row| row[column]));
        }
        let [wing, log_vol, smoother_0, smoother_1, smoother_2, smoother_3, support, cheapness, tick_lift] = columns;
        Placed { wing, log_vol, smoother_0, smoother_1, smoother_2, smoother_3, support, cheapness, tick_lift }
    }
}

/// Earlier days' quotes against their baselines.
pub struct Residuals {
    pub smiles: Arc<Smiles>,
    /// The log of each quote's vol over its baseline's, or NaN.
    pub(super) errors: Vec<f32>,
    /// Each smile's term and binned residuals, unless it has no baseline.
    binned: Vec<Option<(Cell, Sums)>>,
    /// The smiles of each day.
    days: Vec<Range<usize>>,
}

impl Residuals {
    /// `days` lists runs of smiles in order, and `baselines` has one for each smile in those.
    pub fn new(
        smiles: Arc<Smiles>,
        days: Vec<Range<usize>>,
        baselines: &[Baseline],
        level: Level,
        threads: usize,
    ) -> Self {
        let mut own = vec![None; smiles.count()];
        days.iter().flat_map(Range::clone).zip(baselines).for_each(|(smile, baseline)| own[smile] = Some(baseline));
        let mut errors = vec![f32::NAN; smiles.x.len()];
        let shares = in_shares(&smiles.starts, (&mut errors, 1), threads, |share, errors| {
            let first = smiles.starts[share.start] as usize;
            let bin = |smile: usize| {
                let (baseline, rows) = (own[smile]?, rows_of(&smiles.starts, smile));
                let (errors, quotes) = (&mut errors[rows.start - first..rows.end - first], smiles.quotes(smile));
                Some((TERMS.cell(baseline.term), dispatch!(level, simd => binned(simd, baseline, quotes, errors))))
            };
            share.map(bin).collect::<Vec<_>>()
        });
        Self { binned: shares.concat(), smiles, errors, days }
    }

    pub fn days(&self) -> usize {
        self.days.len()
    }
}

/// Writes the residuals of a smile's quotes against its baseline, and returns their sums by wing.
#[simd]
fn binned<S: Simd>(simd: S, baseline: &Baseline, (x, y): (&[f32], &[f32]), errors: &mut [f32]) -> Sums {
    let mut sums = [[0.0; CELLS]; 2];
    for rows in in_lanes::<S>(0..x.len()) {
        let [_, wings, log_vols] = baseline.at::<S>(vector_of(simd, x[rows.clone()].iter().copied()));
        let misses = vector_of(simd, y[rows.clone()].iter().copied()) - log_vols;
        let squares = (misses / JUNK) * (misses / JUNK);
        let (trusts, positions) = ((squares * squares + 1.0).recip(), WINGS.positions::<S>(wings));
        for (lane, error) in errors[rows].iter_mut().enumerate() {
            let Cell(cell, above) = Cell::at(positions[lane]);
            for (line, value) in sums.iter_mut().zip([trusts[lane] * misses[lane], trusts[lane]]) {
                line[cell] += (1.0 - above) * value;
                line[cell + 1] += above * value;
            }
            *error = misses[lane];
        }
    }
    sums
}

/// A line in registers.
type Vectors<S> = [f32x16<S>; CELLS / 16];

/// The residuals of some days around one term, under each smoother.
#[inline(always)]
fn smoothed<S: Simd>(simd: S, residuals: &Residuals, days: Range<usize>, term: Cell) -> [Sums; 4] {
    let (mut smoothed, empty) = ([[[0.0; CELLS]; 2]; 4], [[f32x16::splat(simd, 0.0); CELLS / 16]; 2]);
    for ((smoother, [wings, terms]), out) in SMOOTHERS.iter().zip(&*KERNELS).zip(&mut smoothed) {
        let along = std::array::from_fn(|cell| (1.0 - term.1) * terms[term.0][cell] + term.1 * terms[term.0 + 1][cell]);
        let (mut totals, mut fading, kept) = (empty, 1.0, (-smoother.half_life.recip()).exp2());
        for smiles in residuals.days[days.clone()].iter().rev() {
            for (own_term, binned) in residuals.binned[smiles.clone()].iter().flatten() {
                let weight = fading * own_term.read(&along);
                if weight > NEGLIGIBLE {
                    add(&mut totals[0], &binned[0], weight);
                    add(&mut totals[1], &binned[1], weight);
                }
            }
            fading *= kept;
        }
        let sums = stored(totals);
        totals = empty;
        for (cell, kernel) in wings.iter().enumerate().filter(|&(cell, _)| sums[1][cell] > 0.0) {
            add(&mut totals[0], kernel, sums[0][cell]);
            add(&mut totals[1], kernel, sums[1][cell]);
        }
        *out = stored(totals);
    }
    smoothed
}

#[inline(always)]
fn add<S: Simd>(total: &mut Vectors<S>, line: &Line, weight: f32) {
    for (sum, values) in total.iter_mut().zip(line.chunks_exact(16)) {
        *sum = f32x16::from_slice(sum.token(), values).mul_add(weight, *sum);
    }
}

#[inline(always)]
fn stored<S: Simd>(totals: [Vectors<S>; 2]) -> Sums {
    let mut sums = [[0.0; CELLS]; 2];
    for (vector, values) in totals.as_flattened().iter().zip(sums.as_flattened_mut().chunks_exact_mut(16)) {
        vector.store_slice(values);
    }
    sums
}

/// Expiries whose contracts are to be anchored.
pub struct Request<'a> {
    pub strikes: &'a Strikes<'a>,
    pub baselines: &'a [Baseline],
    pub taus: &'a [f64],
    /// The residuals, with the days among them that each expiry may read.
    pub history: Option<(&'a Residuals, &'a [Range<usize>])>,
    /// The last decimal place of prices.
    pub cent: f64,
}

/// Writes each contract's `Placed` values to its row.
pub fn place(request: &Request, out: &mut [PlacedRow], level: Level, threads: usize) {
    in_shares(request.strikes.starts, (out, 1), threads, |expiries, out| {
        dispatch!(level, simd => place_share(simd, request, expiries, out));
    });
}

#[simd]
fn place_share<S: Simd>(simd: S, request: &Request, expiries: Range<usize>, out: &mut [PlacedRow]) {
    let (strikes, mut rows, zero) = (request.strikes, out.iter_mut(), S::f32s::splat(simd, 0.0));
    for expiry in expiries {
        let (baseline, root) = (&request.baselines[expiry], request.taus[expiry].sqrt() as f32);
        let mut lines = None;
        if let Some((residuals, days)) = request.history {
            lines = Some(smoothed(simd, residuals, days[expiry].clone(), TERMS.cell(baseline.term)));
        }
        for contracts in in_lanes::<S>(rows_of(strikes.starts, expiry)) {
            let x = vector_of(simd, strikes.moneyness(expiry, contracts.clone()));
            let [wing, held, log_vol] = baseline.at::<S>(x);
            let (positions, mut steps, mut expected, mut support) = (WINGS.positions::<S>(held), [zero; 4], zero, zero);
            for ((step, smoother), [sums, weights]) in steps.iter_mut().zip(&SMOOTHERS).zip(lines.iter().flatten()) {
                support = read_lanes::<S>(weights, positions) + smoother.prior_weight;
                *step = (read_lanes::<S>(sums, positions) + expected * smoother.prior_weight) / support - expected;
                expected += *step;
            }
            let ([smoother_0, smoother_1, smoother_2, smoother_3], log_vol) = (steps, log_vol + expected);
            let tail = tail_inputs::<S>(x, exp::<S>(log_vol) * root, (strikes.spots[expiry] / request.cent) as f32);
            let (cheapness, tick_lift) = (tail.cheapness, tail.tick_lift);
            let placed =
                Placed { wing, log_vol, smoother_0, smoother_1, smoother_2, smoother_3, support, cheapness, tick_lift };
            let columns = placed.values();
            for (lane, row) in (0..contracts.len()).zip(&mut rows) {
                *row = std::array::from_fn(|column| columns[column][lane]);
            }
        }
    }
}
