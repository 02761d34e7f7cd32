//! One thread's share of a batch or of a validation pass.

use super::order::{self, Order};
use super::pass::{self, Targets};
use super::tile::{Line, Lookahead, TILE, Tile, gather};
use super::{Samples, Shape};
use fearless_simd::prelude::*;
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
            rows_ahead: vec![],
            ahead_of: None,
        }
    }

    /// Returns the chunk's weighted sum of squared residuals, and adds half its loss's gradient to `gradient`.
    pub fn run<S: Simd>(
        &mut self,
        simd: S,
        parameters: &[f32],
        chunk: &Chunk,
        mut gradient: Option<&mut [f32]>,
    ) -> f64 {
        let (shape, rows, end) = (self.shape, chunk.samples.rows(), chunk.positions.end);
        let mut squares = 0.0;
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
            let pending = &self.rows_ahead[..self.rows_ahead.len().min(chunk.positions.len())];
            let mut ahead = Lookahead::new(rows, pending, pass::steps(shape) / if gradient.is_some() { 1 } else { 2 });

            gather(simd, rows, &self.rows[..count], &mut self.tile);
            self.targets.values.clone_from(&self.tile.lines[shape.inputs()]);
            self.targets.root_weights.clone_from(&self.tile.lines[shape.inputs() + 1]);
            self.targets.root_weights.0[count..].fill(0.0);
            let len = self.tile.len;
            let outputs = pass::forward(simd, shape, parameters, &mut self.tile, &mut ahead);
            squares += f64::from(pass::compare(simd, &mut outputs.0[..len], &self.targets, self.huber_threshold));
            if let Some(gradient) = &mut gradient {
                pass::backward(simd, shape, parameters, &mut self.tile, gradient, &mut ahead);
            }
        }
        squares
    }
}
