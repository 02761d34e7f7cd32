//! Positive definite matrices that are zero left of some column in each row, and their LDL' factors
//! (Jennings, 1966). The factors fill no entry outside that envelope, so they need no analysis of sparsity.

/// The lower triangle, row after row, each from its first column to the diagonal.
#[derive(Clone)]
pub(super) struct Envelope {
    /// For each row: its first column, and where that entry is stored.
    rows: Vec<(usize, usize)>,
    entries: Vec<f64>,
}

/// L below the diagonal, and the reciprocal of D on it.
pub(super) struct Factors(Envelope);

/// The lower triangle of a small symmetric matrix. It stays in registers while many points read it or add to it.
#[derive(Clone, Copy)]
pub(super) struct Block<const N: usize>([[f64; N]; N]);

impl<const N: usize> Block<N> {
    pub const ZERO: Self = Self([[0.0; N]; N]);

    /// Adds `weight * v * v'`.
    #[inline]
    pub fn add_square(&mut self, v: &[f64; N], weight: f64) {
        for row in 0..N {
            for column in 0..row + 1 {
                self.0[row][column] += weight * v[row] * v[column];
            }
        }
    }

    /// `v' * self * v`.
    #[inline]
    pub fn square(&self, v: &[f64; N]) -> f64 {
        let mut sum = 0.0;
        for row in 0..N {
            sum += v[row] * (2.0 * dot(&self.0[row][..row], v) + self.0[row][row] * v[row]);
        }
        sum
    }
}

impl Envelope {
    /// Zeros, from the first column of each row.
    pub fn new(firsts: impl Iterator<Item = usize>) -> Self {
        let mut end = 0;
        let place = |(row, first): (usize, usize)| {
            let start = end;
            end += row + 1 - first;
            (first, start)
        };
        Self { rows: firsts.enumerate().map(place).collect(), entries: vec![0.0; end] }
    }

    pub fn banded(size: usize, below: usize) -> Self {
        Self::new((0..size).map(|row| row.saturating_sub(below)))
    }

    pub fn first(&self, row: usize) -> usize {
        self.rows[row].0
    }

    /// The entry at a column that is not right of the diagonal.
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.entries[self.place(row, column)]
    }

    pub fn add(&mut self, row: usize, column: usize, value: f64) {
        let place = self.place(row, column);
        self.entries[place] += value;
    }

    /// Adds `weight * v * v'`, for a vector `v` that holds `values` from `first` on.
    #[inline]
    pub fn add_square(&mut self, first: usize, values: &[f64], weight: f64) {
        for (index, value) in values.iter().enumerate() {
            let (start, scaled) = (self.place(first + index, first), weight * value);
            for (entry, other) in self.entries[start..=start + index].iter_mut().zip(values) {
                *entry += scaled * other;
            }
        }
    }

    /// Adds a multiple of a matrix with the same envelope.
    pub fn add_multiple(&mut self, other: &Self, multiple: f64) {
        self.entries.iter_mut().zip(&other.entries).for_each(|(entry, other)| *entry += multiple * other);
    }

    /// Overwrites the block on the diagonal that begins at `offset`.
    pub fn set_block(&mut self, offset: usize, block: &Self) {
        for (row, &(first, _)) in block.rows.iter().enumerate() {
            let (start, entries) = (self.place(offset + row, offset + first), block.row(row));
            self.entries[start..start + entries.len()].copy_from_slice(entries);
        }
    }

    /// The block on the diagonal that begins at `first`, which must lie within the envelope.
    #[inline(always)]
    pub fn block<const N: usize>(&self, first: usize) -> Block<N> {
        let mut block = Block::ZERO;
        for row in 0..N {
            block.0[row][..=row].copy_from_slice(&self.entries[self.place(first + row, first)..][..=row]);
        }
        block
    }

    /// Adds to the block on the diagonal that begins at `first`.
    pub fn add_block<const N: usize>(&mut self, first: usize, block: &Block<N>) {
        for row in 0..N {
            let start = self.place(first + row, first);
            self.entries[start..=start + row].iter_mut().zip(block.0[row]).for_each(|(entry, more)| *entry += more);
        }
    }

    /// The factors, or `None` if an entry is not finite or the diagonal is not positive.
    pub fn factor(mut self) -> Option<Factors> {
        for (index, &(first, start)) in self.rows.iter().enumerate() {
            let (done, rest) = self.entries.split_at_mut(start);
            let (row, diagonal) = rest.split_at_mut(index - first);
            let ends = &self.rows[first + 1..=index];
            for (count, (&(other_first, _), &(_, end))) in self.rows[first..index].iter().zip(ends).enumerate() {
                let shared = count.min(first + count - other_first);
                row[count] -= dot(&row[count - shared..count], &done[end - 1 - shared..end - 1]);
            }
            let mut pivot = diagonal[0];
            for (entry, &(_, end)) in row.iter_mut().zip(ends) {
                let scaled = *entry * done[end - 1];
                pivot -= *entry * scaled;
                *entry = scaled;
            }
            if !(pivot.is_finite() && diagonal[0] > 0.0) {
                return None;
            }
            // A pivot below this is rounding, and might have either sign.
            diagonal[0] = 1.0 / pivot.max(8.0 * f64::EPSILON * diagonal[0]);
        }
        Some(Factors(self))
    }

    fn place(&self, row: usize, column: usize) -> usize {
        let (first, start) = self.rows[row];
        debug_assert!((first..=row).contains(&column));
        start + column - first
    }

    fn row(&self, row: usize) -> &[f64] {
        let (first, start) = self.rows[row];
        &self.entries[start..=start + row - first]
    }
}

impl Factors {
    pub fn solve(&self, mut right: Vec<f64>) -> Vec<f64> {
        let matrix = &self.0;
        for index in 0..right.len() {
            right[index] -= dot(matrix.row(index), &right[matrix.first(index)..index]);
        }
        right.iter_mut().enumerate().for_each(|(index, value)| *value *= matrix.get(index, index));
        for index in (0..right.len()).rev() {
            let known = right[index];
            for (value, entry) in right[matrix.first(index)..index].iter_mut().zip(matrix.row(index)) {
                *value -= entry * known;
            }
        }
        right
    }

    /// `v' * matrix * v`, for the matrix that these are the factors of.
    pub fn square(&self, vector: &[f64]) -> f64 {
        let (matrix, mut product) = (&self.0, vector.to_vec());
        for (index, value) in vector.iter().enumerate() {
            for (sum, entry) in product[matrix.first(index)..index].iter_mut().zip(matrix.row(index)) {
                *sum += entry * value;
            }
        }
        product.iter().enumerate().map(|(index, value)| value * value / matrix.get(index, index)).sum()
    }

    /// The entries of the inverse within the band, for a matrix that is `banded` by `BELOW` (Takahashi, 1973).
    pub fn inverse<const BELOW: usize>(self) -> Envelope {
        // `later` is the block of the inverse that follows the row at hand.
        let (mut matrix, mut later) = (self.0, [[0.0; BELOW]; BELOW]);
        for index in (0..matrix.rows.len()).rev() {
            let below = (matrix.rows.len() - 1 - index).min(BELOW);
            // Past the last row, the factors are zero.
            let factors: [f64; BELOW] =
                std::array::from_fn(|step| if step < below { matrix.get(index + 1 + step, index) } else { 0.0 });
            let column = later.map(|row| -dot(&row, &factors));
            let diagonal = matrix.get(index, index) - dot(&column, &factors);
            for (step, value) in [diagonal].into_iter().chain(column).take(below + 1).enumerate() {
                let place = matrix.place(index + step, index);
                matrix.entries[place] = value;
            }
            let entry = |row: usize, at: usize| match (row, at) {
                (0, 0) => diagonal,
                (0, other) | (other, 0) => column[other - 1],
                _ => later[row - 1][at - 1],
            };
            later = std::array::from_fn(|row| std::array::from_fn(|at| entry(row, at)));
        }
        matrix
    }
}

/// The sum of products, as far as the shorter reaches.
#[inline]
pub(super) fn dot(one: &[f64], other: &[f64]) -> f64 {
    let length = one.len().min(other.len());
    let ((fours, rest), (other_fours, other_rest)) = (one[..length].as_chunks::<4>(), other[..length].as_chunks::<4>());
    let last = rest.iter().zip(other_rest).fold(0.0, |sum, (one, other)| sum + one * other);
    if fours.is_empty() {
        return last;
    }
    // Four sums side by side do not wait for each other.
    let mut sums = [0.0; 4];
    for (one, other) in fours.iter().zip(other_fours) {
        (0..4).for_each(|lane| sums[lane] += one[lane] * other[lane]);
    }
    (sums[0] + sums[2]) + (sums[1] + sums[3]) + last
}

#[cfg(test)]
mod tests {
    use super::*;
    use nalgebra::{DMatrix, DVector};
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn solutions_and_inverses_agree_with_dense_algebra(
            rows in prop::collection::vec((0..6_usize, prop::array::uniform6(-1.0..1.0_f64)), 1..25),
            banded: bool,
        ) {
            let size = rows.len();
            let reach = |row: usize| row.min(if banded { 3 } else { rows[row].0 });
            let mut matrix = Envelope::new((0..size).map(|row| row - reach(row)));
            let mut dense = DMatrix::zeros(size, size);
            for (row, (_, values)) in rows.iter().enumerate() {
                for (back, value) in values.iter().enumerate().take(reach(row) + 1) {
                    let entry = if back == 0 { value + 12.0 } else { *value };
                    matrix.add(row, row - back, entry);
                    (dense[(row, row - back)], dense[(row - back, row)]) = (entry, entry);
                }
            }
            let right: Vec<_> = rows.iter().map(|row| row.1[5]).collect();
            let (factors, inverse) = (matrix.factor().unwrap(), dense.cholesky().unwrap().inverse());
            let solved = DVector::from(factors.solve(right.clone()));
            prop_assert!((solved - &inverse * DVector::from(right)).amax() < 1e-13);
            if banded {
                let found = factors.inverse::<3>();
                for row in 0..size {
                    for column in found.first(row)..=row {
                        prop_assert!((found.get(row, column) - inverse[(row, column)]).abs() < 1e-13);
                    }
                }
            }
        }
    }
}
