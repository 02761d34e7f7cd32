//! The formats of a tile's lines: single precision, or mixed (Micikevicius et al., 2018).
//!
//! In mixed precision the inputs, activations, errors and weights that meet in a product are bfloat16, which
//! doubles the rate of products and halves what is moved. Sums, gradients and the parameters stay in `f32`.
//! A product takes two terms of its sum from each word, so a line holds two neighbouring units. To the
//! kernels that is a layer of half the size.

use super::Shape;
use super::activation::Unit;
use super::tile::{Line, TILE};
use crate::simd::bfloat::{self, Bfloat16};
use crate::simd::{MAX_LANES, load, prefetch, store};
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

/// A format as a type, so that the kernels are compiled with it inside.
pub(super) trait Precision: Copy {
    /// The values in a word of 32 bits.
    const PER_WORD: usize;

    /// The words that hold the first `PER_WORD` of `values`. Read as an `f32`, one with a zero second is its first.
    fn pack<S: Simd>(values: [S::f32s; 2]) -> S::f32s;
    fn unpack<S: Simd>(words: S::f32s) -> [S::f32s; 2];
    /// `sum` plus the products of the words' values.
    fn add_products<S: Simd>(self, left: S::f32s, right: S::f32s, sum: S::f32s) -> S::f32s;
    /// `sum` plus the words' values.
    fn add<S: Simd>(self, words: S::f32s, sum: S::f32s) -> S::f32s;
    /// The activation, as exactly as this format can hold it.
    fn activate<S: Simd, U: Unit>(input: S::f32s) -> S::f32s;
    /// For each unit of `line`: the vector at `at` of `len` words that hold that unit's samples alone.
    fn by_sample<S: Simd>(simd: S, line: &Line, at: usize, len: usize) -> [S::f32s; 2];

    /// The words that hold `count` values.
    #[inline(always)]
    fn words(count: usize) -> usize {
        count.div_ceil(Self::PER_WORD)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Single;

impl Precision for Single {
    const PER_WORD: usize = 1;

    #[inline(always)]
    fn pack<S: Simd>(values: [S::f32s; 2]) -> S::f32s {
        values[0]
    }
    #[inline(always)]
    fn unpack<S: Simd>(words: S::f32s) -> [S::f32s; 2] {
        [words; 2]
    }
    #[inline(always)]
    fn add_products<S: Simd>(self, left: S::f32s, right: S::f32s, sum: S::f32s) -> S::f32s {
        left.mul_add(right, sum)
    }
    #[inline(always)]
    fn add<S: Simd>(self, words: S::f32s, sum: S::f32s) -> S::f32s {
        words + sum
    }
    #[inline(always)]
    fn activate<S: Simd, U: Unit>(input: S::f32s) -> S::f32s {
        U::apply::<S>(input)
    }
    #[inline(always)]
    fn by_sample<S: Simd>(simd: S, line: &Line, at: usize, _: usize) -> [S::f32s; 2] {
        [load(simd, &line.0, at); 2]
    }
}

impl Precision for Bfloat16 {
    const PER_WORD: usize = 2;

    #[inline(always)]
    fn pack<S: Simd>(values: [S::f32s; 2]) -> S::f32s {
        bfloat::pack::<S>(values)
    }
    #[inline(always)]
    fn unpack<S: Simd>(words: S::f32s) -> [S::f32s; 2] {
        bfloat::unpack::<S>(words)
    }
    #[inline(always)]
    fn add_products<S: Simd>(self, left: S::f32s, right: S::f32s, sum: S::f32s) -> S::f32s {
        self.dot_add::<S>(left, right, sum)
    }
    #[inline(always)]
    fn add<S: Simd>(self, words: S::f32s, sum: S::f32s) -> S::f32s {
        self.dot_add::<S>(words, S::f32s::splat(sum.token(), bfloat::word(1.0, 1.0)), sum)
    }
    #[inline(always)]
    fn activate<S: Simd, U: Unit>(input: S::f32s) -> S::f32s {
        U::apply_roughly::<S>(input)
    }
    #[inline(always)]
    fn by_sample<S: Simd>(simd: S, line: &Line, at: usize, len: usize) -> [S::f32s; 2] {
        bfloat::regroup::<S>(load(simd, &line.0, at), load(simd, &line.0, len.min(TILE / 2) + at))
    }
}

/// A line for each unit of `lines`, with its samples in `len` words. It is made in `room` if need be.
///
/// Stores are slow, so a gradient regroups its errors as it reads them. It has no registers left to do so for its inputs.
#[simd]
pub(super) fn lines_by_sample<'a, S: Simd, P: Precision>(
    simd: S,
    lines: &'a [Line],
    len: usize,
    room: &'a mut [Line],
) -> &'a [Line] {
    if P::PER_WORD == 1 {
        return lines;
    }
    for ([first, second], line) in room.as_chunks_mut().0.iter_mut().zip(lines) {
        for at in (0..len.min(P::words(TILE))).step_by(S::f32s::LEN) {
            let [firsts, seconds] = P::by_sample(simd, line, at, len);
            store::<S>(firsts, &mut first.0, at);
            store::<S>(seconds, &mut second.0, at);
        }
    }
    room
}

/// A network's weights in a format, as each pass reads them. A layer's start where its parameters do.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a, P> {
    pub format: P,
    /// A row for each unit: the words of its weights, and then its bias as an `f32`.
    pub forward: &'a [f32],
    /// A row for each word of units, as long as a row of the parameters.
    pub backward: &'a [f32],
}

impl<P> Weights<'_, P> {
    /// Asks for every layer's at once. After a step they lie in another core's cache, and a pass would wait for each.
    pub fn prefetch(&self, shape: &Shape) {
        for at in (shape.layers[0].parameters.start..shape.parameters()).step_by(MAX_LANES) {
            prefetch(self.forward, at);
            prefetch(self.backward, at);
        }
    }
}

impl<'a> Weights<'a, Single> {
    pub fn single(parameters: &'a [f32]) -> Self {
        Self { format: Single, forward: parameters, backward: parameters }
    }
}

/// A copy of the parameters in bfloat16.
pub(super) struct Rounded {
    format: Bfloat16,
    forward: Vec<f32>,
    backward: Vec<f32>,
}

impl Rounded {
    pub fn new(shape: &Shape, format: Bfloat16) -> Self {
        Self { format, forward: vec![0.0; shape.parameters()], backward: vec![0.0; shape.parameters()] }
    }

    pub fn weights(&self) -> Weights<'_, Bfloat16> {
        Weights { format: self.format, forward: &self.forward, backward: &self.backward }
    }

    /// Takes the present parameters. No errors flow back through the first layer, which is spared that half.
    #[simd]
    pub fn update<S: Simd>(&mut self, _simd: S, shape: &Shape, parameters: &[f32]) {
        for (depth, layer) in shape.layers.iter().enumerate() {
            let (weights, width) = (&parameters[layer.parameters.clone()], layer.inputs + 1);
            let words = Bfloat16::words(layer.inputs);
            let forward = self.forward[layer.parameters.clone()].chunks_exact_mut(words + 1);
            for (cells, row) in forward.zip(weights.chunks_exact(width)) {
                bfloat::pack_row(&row[..layer.inputs], cells);
                cells[words] = row[layer.inputs];
            }
            if depth > 0 {
                let backward = self.backward[layer.parameters.clone()].chunks_exact_mut(width);
                for (cells, rows) in backward.zip(weights.chunks(2 * width)) {
                    // A last unit alone is its own partner, and meets errors of zero.
                    let pairs = rows[..layer.inputs].iter().zip(&rows[rows.len() - width..]);
                    cells.iter_mut().zip(pairs).for_each(|(cell, (&one, &other))| *cell = bfloat::word(one, other));
                }
            }
        }
    }
}
