//! One thread's share of a batch or of a validation pass.

use super::order::{self, Order};
use super::pass::{self, Targets};
use super::precision::{Precision, Weights};
use super::tile::{Line, Lookahead, Rows, TILE, Tile, gather};
use super::{Samples, Shape};
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use std::ops::Range;

/// A run of positions in an epoch's order, or in the stored order if there is none.
pub(super) struct Chunk<'a> {
    pub samples: &'a Samples,
    pub order: Option<Order>,
    pub positions: Range<usize>,
    /// Where this thread's next chunk probably starts, so that it can be fetched early.
    pub next: usize,
}

impl Chunk<'_> {
    fn rows_from<S: Simd>(&self, simd: S, first: usize, rows: &mut Vec<u32>) {
        let count = self.samples.count().saturating_sub(first).min(TILE);
        rows.resize(count, 0);
        match &self.order {
            Some(order) => order::fill(simd, order, first, rows),
            None => rows.iter_mut().zip(first..).for_each(|(row, position)| *row = position as u32),
        }
    }
}

pub(super) struct Worker<'a> {
    shape: &'a Shape,
    huber_threshold: f32,
    tile: Tile,
    targets: Targets,
    rows: Vec<u32>,
    groups: Vec<u32>,
    rows_ahead: Vec<u32>,
    /// What `rows_ahead` holds: the order and the first position.
    ahead_of: Option<(Option<Order>, usize)>,
}

impl<'a> Worker<'a> {
    pub fn new(shape: &'a Shape, huber_threshold: f32) -> Self {
        let targets = Targets { values: Line([0.0; _]), root_weights: Line([0.0; _]) };
        Self {
            shape,
            huber_threshold,
            tile: Tile::new(shape),
            targets,
            rows: vec![],
            groups: vec![],
            rows_ahead: vec![],
            ahead_of: None,
        }
    }

    /// Returns the chunk's weighted sum of squared residuals, and adds half its loss's gradient to `gradient`.
    #[simd]
    pub fn run<S: Simd, P: Precision>(
        &mut self,
        simd: S,
        weights: Weights<P>,
        chunk: &Chunk,
        mut gradient: Option<&mut [f32]>,
    ) -> f64 {
        let (shape, rows, end) = (self.shape, chunk.samples.rows(), chunk.positions.end);
        let mut squares = 0.0;
        weights.prefetch(shape);
        self.tile.make_room::<P>(shape);
        for first in chunk.positions.clone().step_by(TILE) {
            let count = TILE.min(end - first);
            if self.ahead_of == Some((chunk.order, first)) {
                std::mem::swap(&mut self.rows, &mut self.rows_ahead);
            } else {
                chunk.rows_from(simd, first, &mut self.rows);
            }
            let next = if first + count < end { first + count } else { chunk.next };
            chunk.rows_from(simd, next, &mut self.rows_ahead);
            self.ahead_of = Some((chunk.order, next));

            gather(simd, rows, &self.rows[..count], &mut self.tile, 0);
            self.targets.values.clone_from(&self.tile.lines[rows.columns - 2]);
            self.targets.root_weights.clone_from(&self.tile.lines[rows.columns - 1]);
            self.targets.root_weights.0[count..].fill(0.0);
            self.look_up_factors(simd, weights.forward, count);

            let pending = &self.rows_ahead[..self.rows_ahead.len().min(chunk.positions.len())];
            let mut ahead = Lookahead::new(rows, pending, pass::steps(shape) / if gradient.is_some() { 1 } else { 2 });
            let len = self.tile.len;
            let outputs = pass::forward(simd, shape, weights, &mut self.tile, &mut ahead);
            squares +=
                f64::from(pass::compare::<S, P>(simd, &mut outputs.0[..len], &self.targets, self.huber_threshold));
            if let Some(gradient) = &mut gradient {
                pass::backward(simd, shape, weights, &mut self.tile, Some(gradient), &mut ahead);
                self.add_factor_gradient(gradient);
            }
        }
        squares
    }

    fn look_up_factors<S: Simd>(&mut self, simd: S, parameters: &[f32], count: usize) {
        let Shape { groups, factors, .. } = *self.shape;
        if factors > 0 {
            let first_line = self.shape.inputs() - factors;
            self.groups.clear();
            self.groups.extend(
                self.tile.lines[first_line].0[..count].iter().map(|&group| (group as u32).min(groups as u32 - 1)),
            );
            gather(
                simd,
                Rows { values: parameters, stride: factors, columns: factors },
                &self.groups,
                &mut self.tile,
                first_line,
            );
        }
    }

    fn add_factor_gradient(&self, gradient: &mut [f32]) {
        let (inputs, factors) = (self.shape.inputs(), self.shape.factors);
        for (sample, &group) in self.groups.iter().enumerate() {
            let cells = gradient[group as usize * factors..].iter_mut();
            cells.zip(&self.tile.lines[inputs - factors..inputs]).for_each(|(cell, line)| *cell += line.0[sample]);
        }
    }
}
