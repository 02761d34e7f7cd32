//! A tile: one line of samples for each input and unit of a network.

use super::Shape;
use super::precision::Precision;
use crate::simd::{MAX_LANES, load, prefetch, shuffle::transpose, store};
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

/// Samples in a full tile.
pub(super) const TILE: usize = 256;
/// A tile is filled in multiples of this many samples: the widest register block.
pub(super) const GROUP: usize = 4 * MAX_LANES;

/// The spare vector at the end keeps lines from falling into the same cache sets.
#[derive(Clone)]
#[repr(C, align(64))]
pub(super) struct Line(pub [f32; TILE + MAX_LANES]);

/// A row-major matrix, of which the first `columns` columns are wanted.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub values: &'a [f32],
    pub stride: usize,
    pub columns: usize,
}

pub(super) struct Tile {
    pub lines: Vec<Line>,
    /// For one layer's inputs, where its gradient needs them in another order.
    pub room: Vec<Line>,
    /// The samples in use, rounded up to whole groups.
    pub len: usize,
}

impl Tile {
    pub fn new(shape: &Shape) -> Self {
        // `gather` writes whole squares, which may reach past a small network's own lines.
        let count = shape.output_layer().first_unit_line() + 1 + MAX_LANES;
        Self { lines: vec![Line([0.0; _]); count], room: vec![], len: 0 }
    }

    /// Makes the `room` for training in a format, if that needs any.
    pub fn make_room<P: Precision>(&mut self, shape: &Shape) {
        let widest = shape.layers.iter().map(|layer| P::words(layer.inputs)).max();
        if P::PER_WORD > 1 {
            self.room.resize(P::PER_WORD * widest.unwrap_or(0), Line([0.0; _]));
        }
    }
}

/// Copies the `picked` rows into the tile's lines from `first_line` on, repeating the last one to fill a group.
/// Lines past those may be overwritten.
#[simd]
pub(super) fn gather<S: Simd>(simd: S, rows: Rows, picked: &[u32], tile: &mut Tile, first_line: usize) {
    let lanes = S::f32s::LEN;
    tile.len = picked.len().next_multiple_of(GROUP);
    let last = picked.iter().fold(0, |last, &row| last.max(row)) as usize;
    assert!(last * rows.stride + rows.columns.next_multiple_of(lanes) <= rows.values.len());
    let mut filled = [picked[picked.len() - 1]; TILE];
    filled[..picked.len()].copy_from_slice(picked);
    for column in (0..rows.columns).step_by(lanes) {
        let (values, lines) = (&rows.values[column..], &mut tile.lines[first_line + column..][..lanes]);
        for at in (0..tile.len.min(TILE)).step_by(lanes) {
            let mut square = [S::f32s::splat(simd, 0.0); MAX_LANES];
            for (vector, &row) in square.iter_mut().zip(&filled[at..at + lanes]) {
                let start = row as usize * rows.stride;
                // SAFETY: the assertion above covers the last vector of the last row.
                *vector = load(simd, unsafe { values.get_unchecked(start..start + lanes) }, 0);
            }
            // With a constant count the compiler drops the shuffles of lines that are not stored.
            if rows.columns - column <= lanes / 2 {
                store_lines::<S>(transpose::<S>(square), &mut lines[..lanes / 2], at);
            } else {
                store_lines::<S>(transpose::<S>(square), lines, at);
            }
        }
    }
}

#[inline(always)]
fn store_lines<S: Simd>(vectors: [S::f32s; MAX_LANES], lines: &mut [Line], at: usize) {
    for (vector, line) in vectors.into_iter().zip(lines) {
        store::<S>(vector, &mut line.0, at);
    }
}

/// Fetches the next tile's rows a few at a time from inside the kernels. A burst would stall on the
/// processor's few miss buffers.
pub(super) struct Lookahead<'a> {
    rows: Rows<'a>,
    pending: &'a [[u32; 2]],
    pace: usize,
}

impl<'a> Lookahead<'a> {
    /// Spreads the fetches over about `steps` calls of `step`.
    pub fn new(rows: Rows<'a>, pending: &'a [u32], steps: usize) -> Self {
        let (pending, _) = pending.as_chunks();
        Self { rows, pending, pace: pending.len().div_ceil(steps) }
    }

    /// Two rows go at a time, so that as a rule the outer loop does not repeat. Short loops would crowd the kernels' own
    /// out of the branch predictor.
    #[inline(always)]
    pub fn step(&mut self) {
        let Rows { values, stride, columns } = self.rows;
        for _ in 0..self.pace {
            let Some(two) = self.pending.split_off_first() else { return };
            let mut column = 0;
            while column < columns {
                for &row in two {
                    prefetch(values, row as usize * stride + column);
                }
                column += MAX_LANES;
            }
        }
    }
}
