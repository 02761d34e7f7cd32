//! The three products of a dense layer, blocked for registers.
//!
//! `weights` and `gradient` are `units x (inputs + 1)`, row-major, with the bias last.
//! No position reaches `TILE`: `min(TILE)` and `% TILE` only let the compiler drop bounds checks.

use super::activation::{Linear, Unit};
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

/// `outputs = activation(weights . inputs + bias)` for the first `len` samples.
///
/// A slow activation runs one block late, between the next block's products, which fill its waits.
#[simd]
pub(super) fn forward<S: Simd, U: Unit>(
    simd: S,
    weights: &[f32],
    inputs: &[Line],
    outputs: &mut [Line],
    len: usize,
    ahead: &mut Lookahead,
) {
    let width = inputs.len() + 1;
    let mut waiting = Waiting::default();
    for at in (0..len.min(TILE)).step_by(block_vectors::<S>() * S::f32s::LEN) {
        in_blocks!(unit, N in 0..outputs.len(), true => {
            ahead.step();
            let weights = &weights[unit * width..(unit + N) * width];
            let bias = std::array::from_fn(|row| weights[row * width + width - 1]);
            let rows = Strided { weights, row: width, line: 1 };
            let sums = products::<S, N>(simd, bias, rows, (inputs, at), waiting.vectors, #[inline(always)] |vector| {
                waiting.activate::<S, U>(simd, outputs, vector);
            });
            if U::IS_SLOW {
                activate::<S, Linear, N>(sums, &mut outputs[unit..unit + N], at);
                waiting = Waiting { unit, at, vectors: N * block_vectors::<S>() };
            } else {
                activate::<S, U, N>(sums, &mut outputs[unit..unit + N], at);
            }
        });
    }
    for vector in 0..waiting.vectors {
        waiting.activate::<S, U>(simd, outputs, vector);
    }
}

/// Replaces `inputs`, the outputs of the layer before, with that layer's errors.
#[simd]
pub(super) fn backward<S: Simd, U: Unit>(
    simd: S,
    weights: &[f32],
    inputs: &mut [Line],
    errors: &[Line],
    len: usize,
    ahead: &mut Lookahead,
) {
    let width = inputs.len() + 1;
    for at in (0..len.min(TILE)).step_by(block_vectors::<S>() * S::f32s::LEN) {
        in_blocks!(input, N in 0..inputs.len(), true => {
            // With one unit the blocks follow each other too quickly for the fetches to keep up.
            if errors.len() > 1 {
                ahead.step();
            }
            let columns = Strided { weights: &weights[input..], row: 1, line: width };
            let sums = products::<S, N>(simd, [0.0; N], columns, (errors, at), 0, |_| ());
            chain::<S, U, N>(simd, sums, &mut inputs[input..input + N], at);
        });
    }
}

/// `gradient += errors . inputs^T`, and each bias's gradient takes the sum of its errors.
#[simd]
pub(super) fn weight_gradient<S: Simd>(
    simd: S,
    gradient: &mut [f32],
    inputs: &[Line],
    errors: &[Line],
    len: usize,
    ahead: &mut Lookahead,
) {
    let width = inputs.len() + 1;
    // Equal blocks, since a narrow one at the end would wait on its own few sums.
    let blocks = width.div_ceil(6);
    let edge = |block: usize| block * (width / blocks) + block.min(width % blocks);
    for resident in (0..blocks).step_by(RESIDENT_BLOCKS) {
        in_blocks!(unit, UNITS in 0..errors.len(), block_vectors::<S>() == 4 => {
            for block in resident..blocks.min(resident + RESIDENT_BLOCKS) {
                ahead.step();
                let (errors, inputs) = (&errors[unit..], &inputs[edge(block)..]);
                let cells = (&mut gradient[unit * width + edge(block)..], width);
                // A block of two or three is always the last, and so has the bias.
                match (edge(block + 1) - edge(block), block + 1 == blocks) {
                    (2, _) => add_dots::<S, UNITS, 2, true>(simd, cells, errors, inputs, len),
                    (3, _) => add_dots::<S, UNITS, 3, true>(simd, cells, errors, inputs, len),
                    (4, false) => add_dots::<S, UNITS, 4, false>(simd, cells, errors, inputs, len),
                    (4, true) => add_dots::<S, UNITS, 4, true>(simd, cells, errors, inputs, len),
                    (5, false) => add_dots::<S, UNITS, 5, false>(simd, cells, errors, inputs, len),
                    (5, true) => add_dots::<S, UNITS, 5, true>(simd, cells, errors, inputs, len),
                    (_, false) => add_dots::<S, UNITS, 6, false>(simd, cells, errors, inputs, len),
                    (_, true) => add_dots::<S, UNITS, 6, true>(simd, cells, errors, inputs, len),
                }
            }
        });
    }
}

/// A block of weights read by rows (forward) or by columns (backward).
struct Strided<'a> {
    weights: &'a [f32],
    row: usize,
    line: usize,
}

/// A block of stored sums that are not yet activated.
#[derive(Clone, Copy, Default)]
struct Waiting {
    unit: usize,
    at: usize,
    vectors: usize,
}

impl Waiting {
    #[inline(always)]
    fn activate<S: Simd, U: Unit>(self, simd: S, lines: &mut [Line], vector: usize) {
        let line = &mut lines[self.unit + vector / block_vectors::<S>()].0;
        let at = (self.at + vector % block_vectors::<S>() * S::f32s::LEN) % TILE;
        store::<S>(U::apply::<S>(load(simd, line, at)), line, at);
    }
}

/// For each of `N` rows of weights, `start + sum(weight * line)` over one block of samples.
/// Between the lines it calls `chore` with each number below `chores`.
#[inline(always)]
fn products<S: Simd, const N: usize>(
    simd: S,
    start: [f32; N],
    block: Strided,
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
                sums[row][vector] = load(simd, &line.0, at + vector * S::f32s::LEN).mul_add(weight, sums[row][vector]);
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
fn activate<S: Simd, U: Unit, const N: usize>(sums: [[S::f32s; 4]; N], lines: &mut [Line], at: usize) {
    for row in 0..N {
        for vector in 0..block_vectors::<S>() {
            store::<S>(U::apply::<S>(sums[row][vector]), &mut lines[row].0, at + vector * S::f32s::LEN);
        }
    }
}

/// Replaces the outputs of one block of samples with `sums` times the activation's derivative there.
#[inline(always)]
fn chain<S: Simd, U: Unit, const N: usize>(simd: S, sums: [[S::f32s; 4]; N], lines: &mut [Line], at: usize) {
    for row in 0..N {
        for vector in 0..block_vectors::<S>() {
            let at = at + vector * S::f32s::LEN;
            store::<S>(U::chain::<S>(load(simd, &lines[row].0, at), sums[row][vector]), &mut lines[row].0, at);
        }
    }
}

/// Adds the `A x B` dot products of two sets of lines to the start of `A` rows of `cells`.
/// With `BIAS` the last of the `B` is no line but ones, and needs only additions, which have pipes to spare.
#[inline(always)]
fn add_dots<S: Simd, const A: usize, const B: usize, const BIAS: bool>(
    simd: S,
    (cells, width): (&mut [f32], usize),
    left: &[Line],
    right: &[Line],
    len: usize,
) {
    let (left, right, cells) = (&left[..A], &right[..B - usize::from(BIAS)], &mut cells[..(A - 1) * width + B]);
    let mut sums = [S::f32s::splat(simd, 0.0); MOST_SUMS];
    for vector in 0..len.min(TILE) / S::f32s::LEN {
        let at = vector * S::f32s::LEN;
        for b in 0..B {
            for a in 0..A {
                let (left, sum) = (load(simd, &left[a].0, at), sums[a * B + b]);
                sums[a * B + b] =
                    if b < right.len() { left.mul_add(load(simd, &right[b].0, at), sum) } else { left + sum };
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
