//! SOAP (Vyas et al., 2024): Adam in the eigenbases of each layer's row and column covariances of gradients.
//!
//! The bases start as the identity and follow the covariances by one step of orthogonal iteration at a time. Both
//! moments are kept in the bases and carried into each new one, where the paper only reorders the second. The first
//! looks ahead as in NAdam (Dozat, 2016), which saves about a fifth of the steps.

use super::Shape;
use super::matrix::{Matrix, dot, flush};
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use std::ops::Range;

const FIRST_DECAY: f32 = 0.9;
const SECOND_DECAY: f32 = 0.95;
const COVARIANCE_DECAY: f32 = 0.96;
/// After the first steps, one gradient in a few is enough for the covariances.
const FIRST_STEPS: usize = 20;
const SAMPLING_STEPS: usize = 4;
const EPSILON: f32 = 1e-8;
/// Steps between the first renewals of the bases. Later the covariances change slowly, and the gaps grow.
const RENEWAL_STEPS: usize = 10;
/// A side with more lines than this keeps the identity, as its basis would cost more than the batch.
const WIDEST_BASIS: usize = 512;
/// Added to a covariance's diagonal, as a share of its trace, so that directions without gradient stay well defined.
const DAMPING: f32 = 1e-6;

pub(super) struct Soap {
    blocks: Vec<Block>,
    steps: usize,
    next_renewal: usize,
    weight_decay: f32,
}

/// One layer's state. Its matrices have a row for each unit, and a column for each input and the bias.
struct Block {
    parameters: Range<usize>,
    /// The side of the units, and that of the inputs.
    sides: [Option<Side>; 2],
    first: Matrix,
    second: Matrix,
    /// The gradient, which a step turns into its direction.
    slopes: Matrix,
    transposed_slopes: Matrix,
    spare: Matrix,
}

struct Side {
    /// Known up to a factor, which its eigenvectors do not feel.
    covariance: Matrix,
    basis: Change,
}

/// A change of coordinates, with a row for each new one.
#[derive(Clone)]
struct Change {
    matrix: Matrix,
    transposed: Matrix,
}

impl Soap {
    pub fn new(shape: &Shape, weight_decay: f32) -> Self {
        let layers =
            shape.layers.iter().map(|layer| Block::new(layer.parameters.clone(), layer.units, layer.inputs + 1, true));
        // A decoder's free factors are no layer, and take plain Adam steps.
        let count = shape.groups * shape.factors;
        let factors = (count > 0).then(|| Block::new(0..count, shape.groups, shape.factors, false));
        Self { blocks: layers.chain(factors).collect(), steps: 0, next_renewal: RENEWAL_STEPS, weight_decay }
    }

    /// One step against `scale * gradient`.
    #[simd]
    pub fn step<S: Simd>(&mut self, simd: S, parameters: &mut [f32], gradient: &[f32], scale: f32, rate: f32) {
        self.steps += 1;
        let renews = self.steps == self.next_renewal;
        if renews {
            self.next_renewal += RENEWAL_STEPS + self.steps / 16;
        }
        let samples = self.steps <= FIRST_STEPS || self.steps.is_multiple_of(SAMPLING_STEPS);
        let stride = rate / (1.0 - FIRST_DECAY.powf((self.steps + 1) as f32));
        let (unbias, kept) = (1.0 / (1.0 - SECOND_DECAY.powf(self.steps as f32)), 1.0 - rate * self.weight_decay);
        for block in &mut self.blocks {
            block.take(&gradient[block.parameters.clone()], scale);
            if samples {
                block.add_to_covariances(simd);
            }
            if renews {
                block.renew(simd);
            }
            let rows = parameters[block.parameters.clone()].chunks_exact_mut(block.slopes.columns);
            let direction = block.direction(simd, unbias);
            for (row, parameters) in rows.enumerate() {
                for (parameter, step) in parameters.iter_mut().zip(direction.row(row)) {
                    *parameter = flush(kept * *parameter - stride * step);
                }
            }
        }
    }
}

impl Block {
    fn new(parameters: Range<usize>, rows: usize, columns: usize, rotates: bool) -> Self {
        let side = |size| (rotates && (2..=WIDEST_BASIS).contains(&size)).then(|| Side::new(size));
        let [first, second, slopes, spare] = std::array::from_fn(|_| Matrix::zeros(rows, columns));
        let transposed_slopes = Matrix::zeros(columns, rows);
        Self { parameters, sides: [rows, columns].map(side), first, second, slopes, transposed_slopes, spare }
    }

    /// Takes `scale * gradient` as the slopes.
    #[inline(always)]
    fn take(&mut self, gradient: &[f32], scale: f32) {
        for (row, gradient) in gradient.chunks_exact(self.slopes.columns).enumerate() {
            self.slopes.row_mut(row).iter_mut().zip(gradient).for_each(|(slope, value)| *slope = scale * value);
        }
    }

    fn add_to_covariances<S: Simd>(&mut self, simd: S) {
        self.transposed_slopes.transpose_from(&self.slopes);
        if let Some(units) = &mut self.sides[0] {
            units.covariance.add_product(simd, COVARIANCE_DECAY, &self.slopes, &self.transposed_slopes);
        }
        if let Some(inputs) = &mut self.sides[1] {
            inputs.covariance.add_product(simd, COVARIANCE_DECAY, &self.transposed_slopes, &self.slopes);
        }
    }

    /// Renews the bases. The first moments turn with them, and the second mix by the squared cosines.
    fn renew<S: Simd>(&mut self, simd: S) {
        let turns = self.sides.each_mut().map(|side| side.as_mut().map(|side| side.renew(simd)));
        let mixes = turns.each_ref().map(|turn| turn.as_ref().map(Change::squared));
        for (moment, [units, inputs]) in [(&mut self.first, turns), (&mut self.second, mixes)] {
            let sides = [units.as_ref().map(|units| &units.matrix), inputs.as_ref().map(|inputs| &inputs.transposed)];
            multiply_between(simd, sides, moment, &mut self.spare);
        }
    }

    /// Updates both moments, and returns NAdam's direction in the bases, rotated back.
    #[inline(always)]
    fn direction<S: Simd>(&mut self, simd: S, unbias: f32) -> &Matrix {
        let [units, inputs] = self.sides.each_ref().map(|side| side.as_ref().map(|side| &side.basis));
        let into_bases = [units.map(|units| &units.matrix), inputs.map(|inputs| &inputs.transposed)];
        let back = [units.map(|units| &units.transposed), inputs.map(|inputs| &inputs.matrix)];
        multiply_between(simd, into_bases, &mut self.slopes, &mut self.spare);
        let moments = self.first.values_mut().iter_mut().zip(self.second.values_mut());
        for (slope, (first, second)) in self.slopes.values_mut().iter_mut().zip(moments) {
            *first = flush(*first + (1.0 - FIRST_DECAY) * (*slope - *first));
            *second = flush(*second + (1.0 - SECOND_DECAY) * (*slope * *slope - *second));
            *slope = (*first + (1.0 - FIRST_DECAY) * (*slope - *first)) / ((unbias * *second).sqrt() + EPSILON);
        }
        multiply_between(simd, back, &mut self.slopes, &mut self.spare);
        &self.slopes
    }
}

/// Replaces `matrix` with `left . matrix . right`, where a missing side is the identity.
fn multiply_between<S: Simd>(simd: S, [left, right]: [Option<&Matrix>; 2], matrix: &mut Matrix, spare: &mut Matrix) {
    if let Some(left) = left {
        spare.add_product(simd, 0.0, left, matrix);
        std::mem::swap(matrix, spare);
    }
    if let Some(right) = right {
        spare.add_product(simd, 0.0, matrix, right);
        std::mem::swap(matrix, spare);
    }
}

impl Side {
    fn new(size: usize) -> Self {
        Self { covariance: Matrix::zeros(size, size), basis: Change::new(Matrix::identity(size)) }
    }

    /// Moves the basis toward the covariance's eigenvectors, largest first, and returns the change from the old one.
    #[simd]
    fn renew<S: Simd>(&mut self, simd: S) -> Change {
        let (size, basis) = (self.covariance.rows, &self.basis.matrix);
        let trace: f32 = (0..size).map(|index| self.covariance.row(index)[index]).sum();
        // With a trace of one, no square below leaves the range of single precision.
        let (mut scaled, mut image) = (self.covariance.clone(), basis.clone());
        scaled.values_mut().iter_mut().for_each(|value| *value /= trace.max(f32::MIN_POSITIVE));
        image.add_product(simd, DAMPING, basis, &scaled);

        let mut order: Vec<_> = (0..size).map(|row| (row, dot(simd, basis.row(row), image.row(row)))).collect();
        order.sort_by(|one, other| other.1.total_cmp(&one.1));
        let (mut renewed, mut cosines) = (Matrix::zeros(size, size), Matrix::zeros(size, size));
        for (rank, &(row, _)) in order.iter().enumerate() {
            renewed.row_mut(rank).copy_from_slice(image.row(row));
        }
        renewed.orthonormalise(simd);
        cosines.add_product(simd, 0.0, &renewed, &self.basis.transposed);
        self.basis = Change::new(renewed);
        Change::new(cosines)
    }
}

impl Change {
    fn new(matrix: Matrix) -> Self {
        let mut transposed = Matrix::zeros(matrix.columns, matrix.rows);
        transposed.transpose_from(&matrix);
        Self { matrix, transposed }
    }

    /// The same with each entry squared, which is how variances change.
    fn squared(&self) -> Self {
        let mut squared = self.clone();
        for matrix in [&mut squared.matrix, &mut squared.transposed] {
            matrix.values_mut().iter_mut().for_each(|value| *value = flush(*value * *value));
        }
        squared
    }
}
