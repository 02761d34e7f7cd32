//! The small matrices of an optimiser's step.
//!
//! At a few dozen rows a general library spends most of a product on packing and allocation. These are
//! padded with zeros to whole register blocks once, and are multiplied where they lie.

use crate::simd::{MAX_LANES, load, store};
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

/// The rows of a register block: enough sums to keep two multiply-add pipes busy.
const BLOCK_ROWS: usize = 8;
/// A dead unit's averages would decay into subnormal numbers, which are a hundred times slower.
const NEGLIGIBLE: f32 = 1e-30;

/// Zero for a value that is about to become subnormal, and else the value.
#[inline(always)]
pub(super) fn flush(value: f32) -> f32 {
    if value.abs() < NEGLIGIBLE { 0.0 } else { value }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; MAX_LANES]);

/// A row-major matrix.
#[derive(Clone)]
pub(super) struct Matrix {
    pub rows: usize,
    pub columns: usize,
    stride: usize,
    lines: Vec<CacheLine>,
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let stride = columns.next_multiple_of(MAX_LANES);
        let lines = vec![CacheLine::zeroed(); rows.next_multiple_of(BLOCK_ROWS) * stride / MAX_LANES];
        Self { rows, columns, stride, lines }
    }

    pub fn identity(size: usize) -> Self {
        let mut matrix = Self::zeros(size, size);
        (0..size).for_each(|index| matrix.row_mut(index)[index] = 1.0);
        matrix
    }

    /// All the values, with the padding, which must stay zero.
    #[inline(always)]
    pub fn values(&self) -> &[f32] {
        bytemuck::cast_slice(&self.lines)
    }

    #[inline(always)]
    pub fn values_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.lines)
    }

    /// A row, with its padding.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values()[row * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        let stride = self.stride;
        &mut self.values_mut()[row * stride..][..stride]
    }

    /// Becomes the transpose of `other`.
    pub fn transpose_from(&mut self, other: &Self) {
        assert_eq!((self.rows, self.columns), (other.columns, other.rows));
        let stride = self.stride;
        for row in 0..other.rows {
            let column = self.values_mut().chunks_exact_mut(stride);
            column.zip(&other.row(row)[..other.columns]).for_each(|(cells, &value)| cells[row] = value);
        }
    }

    /// Becomes `kept * self + left . right`.
    #[simd]
    pub fn add_product<S: Simd>(&mut self, simd: S, kept: f32, left: &Self, right: &Self) {
        assert_eq!((self.rows, self.columns, left.columns), (left.rows, right.columns, right.rows));
        for first in (0..self.rows).step_by(BLOCK_ROWS) {
            let mut factors: [&[f32]; BLOCK_ROWS] = [&[]; _];
            for row in 0..BLOCK_ROWS {
                factors[row] = &left.row(first + row)[..right.rows];
            }
            for at in (0..self.columns).step_by(S::f32s::LEN) {
                let mut sums = [S::f32s::splat(simd, 0.0); BLOCK_ROWS];
                for (inner, values) in (0..right.rows).zip(right.values().chunks_exact(right.stride)) {
                    let vector = load(simd, values, at);
                    for row in 0..BLOCK_ROWS {
                        sums[row] = vector.mul_add(factors[row][inner], sums[row]);
                    }
                }
                for row in 0..BLOCK_ROWS {
                    let cells = self.row_mut(first + row);
                    let sum = load(simd, cells, at).mul_add(kept, sums[row]);
                    store::<S>(sum.abs().simd_lt(NEGLIGIBLE).select(S::f32s::splat(simd, 0.0), sum), cells, at);
                }
            }
        }
    }

    /// Makes the rows orthonormal, from the first on, by modified Gram-Schmidt. A second pass takes out what
    /// rounding left of the first (Giraud, Langou and Rozloznik, 2005).
    #[simd]
    pub fn orthonormalise<S: Simd>(&mut self, simd: S) {
        let (rows, stride) = (self.rows, self.stride);
        for row in (0..rows).chain(0..rows) {
            let (unit, later) = self.values_mut()[row * stride..rows * stride].split_at_mut(stride);
            let scale = dot(simd, unit, unit).max(NEGLIGIBLE).sqrt().recip();
            unit.iter_mut().for_each(|value| *value *= scale);
            for other in later.chunks_exact_mut(stride) {
                let along = dot(simd, unit, other);
                for at in (0..stride).step_by(S::f32s::LEN) {
                    store::<S>(load(simd, unit, at).mul_add(-along, load(simd, other, at)), other, at);
                }
            }
        }
    }
}

/// The dot product of two padded rows.
#[inline(always)]
pub(super) fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    let mut sum = S::f32s::splat(simd, 0.0);
    for at in (0..left.len()).step_by(S::f32s::LEN) {
        sum = load(simd, left, at).mul_add(load(simd, right, at), sum);
    }
    sum.reduce_sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use fearless_simd::dispatch;

    #[test]
    fn nearly_equal_rows_become_orthonormal() {
        for ((name, level), size) in crate::simd::levels().into_iter().flat_map(|l| [2, 17, 83].map(|size| (l, size))) {
            let (mut matrix, mut transposed, mut product) =
                (Matrix::zeros(size, size), Matrix::zeros(size, size), Matrix::zeros(size, size));
            for row in 0..size {
                matrix.row_mut(row)[..size].fill(1.0 / size as f32);
                matrix.row_mut(row)[row] += 1e-6;
            }
            dispatch!(level, simd => matrix.orthonormalise(simd));
            transposed.transpose_from(&matrix);
            dispatch!(level, simd => product.add_product(simd, 0.0, &matrix, &transposed));
            for (got, want) in product.values().iter().zip(Matrix::identity(size).values()) {
                assert!((got - want).abs() < 1e-5, "{name}, {size} rows: {got} for {want}");
            }
        }
    }
}
