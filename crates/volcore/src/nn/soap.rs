//! SOAP (Vyas et al., 2024): Adam in the eigenbases of each layer's row and column covariances of gradients.
//!
//! The bases start as the identity and follow the covariances by one step of orthogonal iteration at a time. Second
//! moments are carried into each new basis, where the paper only reorders them.

use super::Shape;
use nalgebra::{DMatrix, DMatrixView};
use std::ops::Range;

const FIRST_DECAY: f32 = 0.9;
const SECOND_DECAY: f32 = 0.99;
const COVARIANCE_DECAY: f32 = 0.99;
const EPSILON: f32 = 1e-8;
/// Steps between the first renewals of the bases. Later the covariances change slowly, and the gaps grow.
const RENEWAL_STEPS: usize = 10;
/// A side with more lines than this keeps the identity, as its basis would cost more than the batch.
const WIDEST_BASIS: usize = 512;
/// Added to a covariance's diagonal, as a share of its trace, so that directions without gradient stay well defined.
const DAMPING: f64 = 1e-6;
/// A dead unit's averages would decay into subnormal numbers, which are a hundred times slower.
const NEGLIGIBLE: f32 = 1e-30;

type Matrix = DMatrix<f32>;

pub(super) struct Soap {
    blocks: Vec<Block>,
    steps: usize,
    next_renewal: usize,
    weight_decay: f32,
}

/// One layer's state. Its matrices have a row for each input and the bias, and a column for each unit.
struct Block {
    parameters: Range<usize>,
    rows: Option<Side>,
    columns: Option<Side>,
    /// In the parameters' own basis.
    first: Matrix,
    /// In the rotated basis.
    second: Matrix,
}

struct Side {
    covariance: Matrix,
    basis: Matrix,
    transposed: Matrix,
}

impl Soap {
    pub fn new(shape: &Shape, weight_decay: f32) -> Self {
        let block = |parameters, (rows, columns), rotates: bool| {
            let side = |size| (rotates && (2..=WIDEST_BASIS).contains(&size)).then(|| Side::new(size));
            let zeros = Matrix::zeros(rows, columns);
            Block { parameters, rows: side(rows), columns: side(columns), first: zeros.clone(), second: zeros }
        };
        // A decoder's free factors are no layer, and take plain Adam steps.
        let factors = block(0..shape.groups * shape.factors, (shape.factors, shape.groups), false);
        let layers =
            shape.layers.iter().map(|layer| block(layer.parameters.clone(), (layer.inputs + 1, layer.units), true));
        Self { blocks: layers.chain([factors]).collect(), steps: 0, next_renewal: RENEWAL_STEPS, weight_decay }
    }

    /// One step against `scale * gradient`.
    pub fn step(&mut self, parameters: &mut [f32], gradient: &[f32], scale: f32, rate: f32) {
        self.steps += 1;
        let renews = self.steps == self.next_renewal;
        if renews {
            self.next_renewal += RENEWAL_STEPS + self.steps / 16;
        }
        let seen = |decay: f32| 1.0 - decay.powf(self.steps as f32);
        let (stride, unbias, kept) =
            (rate / seen(FIRST_DECAY), 1.0 / seen(SECOND_DECAY), 1.0 - rate * self.weight_decay);
        for block in &mut self.blocks {
            let (rows, columns) = block.first.shape();
            let slopes = DMatrixView::from_slice(&gradient[block.parameters.clone()], rows, columns) * scale;
            block.observe(&slopes, renews);
            let direction = block.direction(&slopes, unbias);
            for (parameter, step) in parameters[block.parameters.clone()].iter_mut().zip(direction.as_slice()) {
                *parameter = flush(kept * *parameter - stride * step);
            }
        }
    }
}

impl Block {
    /// Adds a gradient to the covariances, and perhaps renews the bases.
    fn observe(&mut self, slopes: &Matrix, renews: bool) {
        let transposed = slopes.transpose();
        if let Some(side) = &mut self.rows {
            side.covariance.gemm(1.0 - COVARIANCE_DECAY, slopes, &transposed, COVARIANCE_DECAY);
            if renews {
                self.second = side.renew() * &self.second;
            }
        }
        if let Some(side) = &mut self.columns {
            side.covariance.gemm(1.0 - COVARIANCE_DECAY, &transposed, slopes, COVARIANCE_DECAY);
            if renews {
                self.second = &self.second * side.renew().transpose();
            }
        }
    }

    /// Updates both moments, and returns Adam's direction in the bases, rotated back.
    fn direction(&mut self, slopes: &Matrix, unbias: f32) -> Matrix {
        self.first.zip_apply(slopes, |first, slope| *first = flush(*first + (1.0 - FIRST_DECAY) * (slope - *first)));
        let rotated = self.rotate(slopes, true);
        self.second.zip_apply(&rotated, |second, slope| {
            *second = flush(*second + (1.0 - SECOND_DECAY) * (slope * slope - *second));
        });
        let mut direction = self.rotate(&self.first, true);
        direction.zip_apply(&self.second, |first, second| *first /= (unbias * second).sqrt() + EPSILON);
        self.rotate(&direction, false)
    }

    fn rotate(&self, matrix: &Matrix, into_bases: bool) -> Matrix {
        let left = match &self.rows {
            Some(side) => (if into_bases { &side.transposed } else { &side.basis }) * matrix,
            None => matrix.clone(),
        };
        match &self.columns {
            Some(side) => left * if into_bases { &side.basis } else { &side.transposed },
            None => left,
        }
    }
}

impl Side {
    fn new(size: usize) -> Self {
        let identity = Matrix::identity(size, size);
        Self { covariance: Matrix::zeros(size, size), basis: identity.clone(), transposed: identity }
    }

    /// Moves the basis toward the covariance's eigenvectors, largest first. Returns the squared cosines between the
    /// new vectors (rows) and the old (columns).
    fn renew(&mut self) -> Matrix {
        self.covariance.apply(|value| *value = flush(*value));
        let (covariance, basis) = (self.covariance.clone().cast::<f64>(), self.basis.clone().cast::<f64>());
        let image = &covariance * &basis + &basis * (DAMPING * covariance.trace() + f64::from(NEGLIGIBLE));
        let mut order: Vec<_> = (0..basis.ncols()).collect();
        let values: Vec<_> = order.iter().map(|&column| basis.column(column).dot(&image.column(column))).collect();
        order.sort_by(|&one, &other| values[other].total_cmp(&values[one]));
        let renewed = image.select_columns(&order).qr().q().cast::<f32>();
        self.transposed = renewed.transpose();
        let cosines = &self.transposed * &self.basis;
        self.basis = renewed;
        cosines.map(|cosine| flush(cosine * cosine))
    }
}

fn flush(value: f32) -> f32 {
    if value.abs() < NEGLIGIBLE { 0.0 } else { value }
}
