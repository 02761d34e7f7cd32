//! The three products of a dense layer, blocked for registers.
//!
//! `gradient` is `units x (inputs + 1)`, row-major, with the bias last. So are `weights`, but in words.
//! No position reaches `TILE`: `min(TILE)` and `% TILE` only let the compiler drop bounds checks.

use super::activation::Unit;
use super::precision::Precision;
use super::tile::{Line, Lookahead, TILE};
use crate::simd::shuffle::{MOST_SUMS, lane_sums};
use crate::simd::{load, store};
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

/// Blocks of input lines that `weight_gradient` keeps in the first-level cache while the errors stream by.
const RESIDENT_BLOCKS: usize = 4;

/// AVX2 and SSE have 16 vector registers, so their blocks are half the size.
#[inline(always)]
const fn block_vectors<S: Simd>() -> usize {
    if S::f32s::LEN == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// Runs `$body` over `$range` in blocks of `$size` = 4 (if `$fours`), then 2, then 1, from `$first`.
macro_rules! in_blocks {
    ($first:ident, $size:ident in $range:expr, $fours:expr => $body:expr) => {{
        let range = $range;
        let mut $first = range.start;
        while $fours && $first + 4 <= range.end {
            const $size: usize = 4;
            $body;
            $first += 4;
        }
        while $first + 2 <= range.end {
            const $size: usize = 2;
            $body;
            $first += 2;
        }
        if $first < range.end {
            const $size: usize = 1;
            $body;
        }
    }};
}

/// `outputs = activation(weights . inputs + bias)` for `units` units and the first `len` samples.
///
/// A slow activation runs one block late, between the next block's products, which fill its waits. With only 16
/// registers that would leave none for its constants.
#[simd]
pub(super) fn forward<S: Simd, P: Precision, U: Unit>(
    simd: S,
    (format, weights): (P, &[f32]),
    inputs: &[Line],
    (outputs, units): (&mut [Line], usize),
    len: usize,
    ahead: &mut Lookahead,
) {
    let width = inputs.len() + 1;
    let mut waiting = Waiting::<S> { sums: [[S::f32s::splat(simd, 0.0); 4]; 4], unit: 0, at: 0, vectors: 0 };
    for at in (0..len.min(TILE)).step_by(block_vectors::<S>() * S::f32s::LEN) {
        in_blocks!(unit, N in 0..units, true => {
            ahead.step();
            let weights = &weights[unit * width..(unit + N) * width];
            let bias = std::array::from_fn(|row| weights[row * width + width - 1]);
            let rows = Strided { format, weights, row: width, line: 1 };
            let sums = products::<S, P, N>(simd, bias, rows, (inputs, at), waiting.vectors, #[inline(always)] |vector| {
                waiting.activate::<P, U>(outputs, vector);
            });
            if U::IS_SLOW && block_vectors::<S>() == 4 {
                waiting.sums[..N].copy_from_slice(&sums);
                (waiting.unit, waiting.at, waiting.vectors) = (unit, at, P::words(N) * block_vectors::<S>());
            } else {
                activate::<S, P, U, N>(simd, sums, &mut outputs[unit / P::PER_WORD..][..P::words(N)], at);
            }
        });
    }
    for vector in 0..waiting.vectors {
        waiting.activate::<P, U>(outputs, vector);
    }
}

/// Replaces `inputs`, the outputs of the `count` units of the layer before, with that layer's errors.
#[simd]
pub(super) fn backward<S: Simd, P: Precision, U: Unit>(
    simd: S,
    (format, weights): (P, &[f32]),
    (inputs, count): (&mut [Line], usize),
    errors: &[Line],
    len: usize,
    ahead: &mut Lookahead,
) {
    for at in (0..len.min(TILE)).step_by(block_vectors::<S>() * S::f32s::LEN) {
        in_blocks!(input, N in 0..count, true => {
            // With one unit the blocks follow each other too quickly for the fetches to keep up.
            if errors.len() > 1 {
                ahead.step();
            }
            let columns = Strided { format, weights: &weights[input..], row: 1, line: count + 1 };
            let sums = products::<S, P, N>(simd, [0.0; N], columns, (errors, at), 0, |_| ());
            chain::<S, P, U, N>(simd, sums, &mut inputs[input / P::PER_WORD..][..P::words(N)], at);
        });
    }
}

/// `gradient += errors . inputs^T`, and each bias's gradient takes the sum of its errors.
/// Here each input has a line of its own, with its samples in `len` words.
#[simd]
pub(super) fn weight_gradient<S: Simd, P: Precision>(
    simd: S,
    format: P,
    gradient: &mut [f32],
    inputs: &[Line],
    (errors, units): (&[Line], usize),
    len: usize,
    ahead: &mut Lookahead,
) {
    let width = inputs.len() + 1;
    // Equal blocks, since a narrow one at the end would wait on its own few sums.
    let blocks = width.div_ceil(6);
    let edge = |block: usize| block * (width / blocks) + block.min(width % blocks);
    for resident in (0..blocks).step_by(RESIDENT_BLOCKS) {
        in_blocks!(unit, UNITS in 0..units, block_vectors::<S>() == 4 => {
            for block in resident..blocks.min(resident + RESIDENT_BLOCKS) {
                ahead.step();
                let (errors, inputs) = (&errors[unit / P::PER_WORD..], &inputs[edge(block)..]);
                let cells = (&mut gradient[unit * width + edge(block)..], width);
                // A block of two or three is always the last, and so has the bias.
                match (edge(block + 1) - edge(block), block + 1 == blocks) {
                    (2, _) => add_dots::<S, P, UNITS, 2, true>(simd, format, cells, errors, inputs, len),
                    (3, _) => add_dots::<S, P, UNITS, 3, true>(simd, format, cells, errors, inputs, len),
                    (4, false) => add_dots::<S, P, UNITS, 4, false>(simd, format, cells, errors, inputs, len),
                    (4, true) => add_dots::<S, P, UNITS, 4, true>(simd, format, cells, errors, inputs, len),
                    (5, false) => add_dots::<S, P, UNITS, 5, false>(simd, format, cells, errors, inputs, len),
                    (5, true) => add_dots::<S, P, UNITS, 5, true>(simd, format, cells, errors, inputs, len),
                    (_, false) => add_dots::<S, P, UNITS, 6, false>(simd, format, cells, errors, inputs, len),
                    (_, true) => add_dots::<S, P, UNITS, 6, true>(simd, format, cells, errors, inputs, len),
                }
            }
        });
    }
}

/// A block of weights read by rows (forward) or by columns (backward).
struct Strided<'a, P> {
    format: P,
    weights: &'a [f32],
    row: usize,
    line: usize,
}

/// A block of sums that are not yet activated, and where they belong.
struct Waiting<S: Simd> {
    sums: [[S::f32s; 4]; 4],
    unit: usize,
    at: usize,
    /// The vectors of words that they will fill.
    vectors: usize,
}

impl<S: Simd> Waiting<S> {
    /// Stores one vector of words. A last unit alone gets a stale partner, which meets weights of zero.
    #[inline(always)]
    fn activate<P: Precision, U: Unit>(&self, lines: &mut [Line], vector: usize) {
        let (line, vector) = (vector / block_vectors::<S>(), vector % block_vectors::<S>());
        let mut values = [self.sums[0][0]; 2];
        for part in 0..P::PER_WORD {
            values[part] = P::activate::<S, U>(self.sums[(line * P::PER_WORD + part) % 4][vector]);
        }
        let at = (self.at + vector * S::f32s::LEN) % TILE;
        store::<S>(P::pack::<S>(values), &mut lines[self.unit / P::PER_WORD + line].0, at);
    }
}

/// For each of `N` rows of weights, `start + sum(weight * line)` over one block of samples.
/// Between the lines it calls `chore` with each number below `chores`.
#[inline(always)]
fn products<S: Simd, P: Precision, const N: usize>(
    simd: S,
    start: [f32; N],
    block: Strided<P>,
    (lines, at): (&[Line], usize),
    chores: usize,
    mut chore: impl FnMut(usize),
) -> [[S::f32s; 4]; N] {
    assert!(!lines.is_empty() && (N - 1) * block.row + (lines.len() - 1) * block.line < block.weights.len());
    assert!(at <= TILE - block_vectors::<S>() * S::f32s::LEN);
    let mut sums = [[S::f32s::splat(simd, 0.0); 4]; N];
    for row in 0..N {
        sums[row] = [S::f32s::splat(simd, start[row]); 4];
    }
    for (index, line) in lines.iter().enumerate() {
        if index < chores {
            chore(index);
        }
        for row in 0..N {
            // SAFETY: the first assertion covers the largest row and index.
            let weight = unsafe { *block.weights.get_unchecked(row * block.row + index * block.line) };
            for vector in 0..block_vectors::<S>() {
                let values = load(simd, &line.0, at + vector * S::f32s::LEN);
                sums[row][vector] =
                    block.format.add_products::<S>(values, S::f32s::splat(simd, weight), sums[row][vector]);
            }
        }
    }
    for index in lines.len()..chores {
        chore(index);
    }
    sums
}

/// Stores the activations of one block of samples.
#[inline(always)]
fn activate<S: Simd, P: Precision, U: Unit, const N: usize>(
    simd: S,
    sums: [[S::f32s; 4]; N],
    lines: &mut [Line],
    at: usize,
) {
    for line in 0..P::words(N) {
        for vector in 0..block_vectors::<S>() {
            let mut values = [S::f32s::splat(simd, 0.0); 2];
            for part in 0..P::PER_WORD.min(N) {
                values[part] = P::activate::<S, U>(sums[line * P::PER_WORD + part][vector]);
            }
            store::<S>(P::pack::<S>(values), &mut lines[line].0, at + vector * S::f32s::LEN);
        }
    }
}

/// Replaces the outputs of one block of samples with `sums` times the activation's derivative there.
#[inline(always)]
fn chain<S: Simd, P: Precision, U: Unit, const N: usize>(
    simd: S,
    sums: [[S::f32s; 4]; N],
    lines: &mut [Line],
    at: usize,
) {
    for line in 0..P::words(N) {
        for vector in 0..block_vectors::<S>() {
            let at = at + vector * S::f32s::LEN;
            let (outputs, mut values) =
                (P::unpack::<S>(load(simd, &lines[line].0, at)), [S::f32s::splat(simd, 0.0); 2]);
            for part in 0..P::PER_WORD.min(N) {
                values[part] = U::chain::<S>(outputs[part], sums[line * P::PER_WORD + part][vector]);
            }
            store::<S>(P::pack::<S>(values), &mut lines[line].0, at);
        }
    }
}

/// Adds the dot products of `A` units and `B` inputs to the start of `A` rows of `cells`.
/// With `BIAS` the last of the `B` is no line but ones, and needs only additions, which have pipes to spare.
#[inline(always)]
fn add_dots<S: Simd, P: Precision, const A: usize, const B: usize, const BIAS: bool>(
    simd: S,
    format: P,
    (cells, width): (&mut [f32], usize),
    left: &[Line],
    right: &[Line],
    len: usize,
) {
    let (left, right, cells) =
        (&left[..P::words(A)], &right[..B - usize::from(BIAS)], &mut cells[..(A - 1) * width + B]);
    let mut sums = [S::f32s::splat(simd, 0.0); MOST_SUMS];
    for vector in 0..len.min(P::words(TILE)) / S::f32s::LEN {
        let at = vector * S::f32s::LEN;
        let mut lefts = [[S::f32s::splat(simd, 0.0); 2]; A];
        for line in 0..P::words(A) {
            lefts[line] = P::by_sample(simd, &left[line], at, len);
        }
        for b in 0..B {
            for a in 0..A {
                let (left, sum) = (lefts[a / P::PER_WORD][a % P::PER_WORD], sums[a * B + b]);
                sums[a * B + b] = if b < right.len() {
                    format.add_products::<S>(left, load(simd, &right[b].0, at), sum)
                } else {
                    format.add::<S>(left, sum)
                };
            }
        }
    }
    let sums = lane_sums::<S>(sums, A * B);
    for a in 0..A {
        let cells = &mut cells[a * width..][..B];
        for b in 0..B {
            cells[b] += sums[a * B + b];
        }
    }
}
