//! Residuals smoothed over the surface: binned on a grid, summed under a Gaussian, and shrunk where they are few.

use super::{in_lanes, vector_of};
use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;
use std::ops::Range;

/// Residuals are binned by wing, and by the log of years from a day to three years.
const WINGS: Axis = Axis { first: -4.0, last: 2.4, cells: 65 };
const TERMS: Axis = Axis { first: -5.899_897_6, last: 1.098_612_3, cells: 48 };
/// The cells of the longer axis, in whole vectors.
const CELLS: usize = 80;
const NEGLIGIBLE: f32 = 1e-7;

type Line = [f32; CELLS];
/// A line in registers.
type Vectors<S> = [f32x16<S>; CELLS / 16];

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

/// Wings in steps from the first cell, held short of the last.
#[inline(always)]
pub(super) fn wing_positions<S: Simd>(wings: S::f32s) -> S::f32s {
    ((wings - WINGS.first) / WINGS.step()).max_precise(0.0).min(WINGS.last_position())
}

/// Along the wings: weighted sums of residuals, and sums of their weights.
#[derive(Clone, Copy)]
pub(super) struct Sums([Line; 2]);

impl Sums {
    pub const EMPTY: Self = Self([[0.0; CELLS]; 2]);

    /// The mean residual at some `wing_positions`, shrunk toward a prior, and the weight that it rests on.
    #[inline(always)]
    pub fn mean_at<S: Simd>(&self, positions: S::f32s, prior: S::f32s, prior_weight: f32) -> (S::f32s, S::f32s) {
        let support = read_lanes::<S>(&self.0[1], positions) + prior_weight;
        ((read_lanes::<S>(&self.0[0], positions) + prior * prior_weight) / support, support)
    }
}

/// The residuals of one smile.
#[derive(Clone)]
pub(super) struct Binned {
    term: Cell,
    sums: Sums,
}

impl Binned {
    #[inline(always)]
    pub fn new(term: f32) -> Self {
        Self { term: TERMS.cell(term), sums: Sums::EMPTY }
    }

    /// Adds a residual at one of the `wing_positions`.
    #[inline(always)]
    pub fn add(&mut self, position: f32, residual: f32, weight: f32) {
        let Cell(cell, above) = Cell::at(position);
        for (line, value) in self.sums.0.iter_mut().zip([weight * residual, weight]) {
            line[cell] += (1.0 - above) * value;
            line[cell + 1] += above * value;
        }
    }
}

/// A Gaussian around each cell of both axes.
pub struct Kernel {
    wings: Vec<Line>,
    terms: Vec<Line>,
}

impl Kernel {
    pub fn new((wing_width, term_width): (f32, f32)) -> Self {
        Self { wings: WINGS.kernel(wing_width), terms: TERMS.kernel(term_width) }
    }

    #[inline(always)]
    pub(super) fn around<S: Simd>(&self, simd: S, term: f32) -> Around<'_, S> {
        let (Cell(row, above), terms) = (TERMS.cell(term), &self.terms);
        let along = std::array::from_fn(|cell| (1.0 - above) * terms[row][cell] + above * terms[row + 1][cell]);
        Around { simd, wings: &self.wings, along, totals: zeros(simd) }
    }
}

/// A running sum of smiles under a kernel that is centred on one term.
pub(super) struct Around<'a, S: Simd> {
    simd: S,
    wings: &'a [Line],
    /// The weight of each term.
    along: Line,
    totals: [Vectors<S>; 2],
}

impl<S: Simd> Around<'_, S> {
    #[inline(always)]
    pub fn add(&mut self, smile: &Binned, weight: f32) {
        let weight = weight * smile.term.read(&self.along);
        if weight > NEGLIGIBLE {
            add(&mut self.totals[0], &smile.sums.0[0], weight);
            add(&mut self.totals[1], &smile.sums.0[1], weight);
        }
    }

    /// The sums so far, smoothed along the wings too.
    #[inline(always)]
    pub fn sums(self) -> Sums {
        let (sums, mut totals) = (stored(self.totals), zeros(self.simd));
        for (cell, kernel) in self.wings.iter().enumerate().filter(|&(cell, _)| sums[1][cell] > 0.0) {
            add(&mut totals[0], kernel, sums[0][cell]);
            add(&mut totals[1], kernel, sums[1][cell]);
        }
        Sums(stored(totals))
    }
}

#[inline(always)]
fn zeros<S: Simd>(simd: S) -> [Vectors<S>; 2] {
    [[f32x16::splat(simd, 0.0); CELLS / 16]; 2]
}

#[inline(always)]
fn add<S: Simd>(total: &mut Vectors<S>, line: &Line, weight: f32) {
    for (sum, values) in total.iter_mut().zip(line.chunks_exact(16)) {
        *sum = f32x16::from_slice(sum.token(), values).mul_add(weight, *sum);
    }
}

#[inline(always)]
fn stored<S: Simd>(totals: [Vectors<S>; 2]) -> [Line; 2] {
    let mut sums = [[0.0; CELLS]; 2];
    for (vector, values) in totals.as_flattened().iter().zip(sums.as_flattened_mut().chunks_exact_mut(16)) {
        vector.store_slice(values);
    }
    sums
}

/// A quote's miss, in a numbered group such as its day.
pub struct Residual {
    pub group: i64,
    pub wing: f32,
    pub term: f32,
    pub value: f32,
    pub weight: f32,
}

/// A place on the surface, with the groups of residuals that it reads.
pub struct Point {
    pub groups: Range<i64>,
    pub wing: f32,
    pub term: f32,
}

/// The mean at each point of residuals in order of group. It fades to zero where they weigh less than the prior.
#[simd]
pub fn means<S: Simd>(
    simd: S,
    residuals: &[Residual],
    points: &[Point],
    kernel: &Kernel,
    prior_weight: f32,
) -> Vec<f64> {
    let mut smiles = vec![];
    for smile in residuals.chunk_by(|one, next| (one.group, one.term) == (next.group, next.term)) {
        let mut binned = Binned::new(smile[0].term);
        for rows in in_lanes::<S>(0..smile.len()) {
            let positions = wing_positions::<S>(vector_of(simd, smile[rows.clone()].iter().map(|one| one.wing)));
            for (lane, residual) in smile[rows].iter().enumerate() {
                binned.add(positions[lane], residual.value, residual.weight);
            }
        }
        smiles.push((smile[0].group, binned));
    }
    let mut means = Vec::with_capacity(points.len());
    for run in points.chunk_by(|one, next| (&one.groups, one.term) == (&next.groups, next.term)) {
        let (groups, mut around) = (&run[0].groups, kernel.around(simd, run[0].term));
        let first = smiles.partition_point(|(group, _)| *group < groups.start);
        for (_, smile) in smiles[first..].iter().take_while(|(group, _)| *group < groups.end) {
            around.add(smile, 1.0);
        }
        let sums = around.sums();
        for rows in in_lanes::<S>(0..run.len()) {
            let positions = wing_positions::<S>(vector_of(simd, run[rows.clone()].iter().map(|one| one.wing)));
            let (found, _) = sums.mean_at::<S>(positions, S::f32s::splat(simd, 0.0), prior_weight);
            means.extend((0..rows.len()).map(|lane| f64::from(found[lane])));
        }
    }
    means
}
