//! Moves across lanes. Every bound here is a constant, so the loops unroll into registers.

use super::{MAX_LANES, x86};
use fearless_simd::prelude::*;

/// The most vectors that `lane_sums` takes.
pub const MOST_SUMS: usize = 24;

/// Applies `$step::<S, STAGE>` to `$vectors` once for each halving of a vector's lanes.
macro_rules! in_stages {
    ($step:ident($vectors:ident $(, $argument:expr)?)) => {{
        $vectors = $step::<S, 1>($step::<S, 0>($vectors $(, $argument)?) $(, $argument)?);
        if S::f32s::LEN >= 8 {
            $vectors = $step::<S, 2>($vectors $(, $argument)?);
        }
        if S::f32s::LEN >= 16 {
            $vectors = $step::<S, 3>($vectors $(, $argument)?);
        }
    }};
}

/// Transposes the square made of the first `LEN` vectors.
#[inline(always)]
pub fn transpose<S: Simd>(mut rows: [S::f32s; MAX_LANES]) -> [S::f32s; MAX_LANES] {
    in_stages!(deal_rows(rows));
    rows
}

/// The sum across lanes of each of the first `count` vectors.
/// Folding them in pairs takes a third of the work of summing each alone.
#[inline(always)]
pub fn lane_sums<S: Simd>(mut vectors: [S::f32s; MOST_SUMS], count: usize) -> [f32; MOST_SUMS + MAX_LANES] {
    in_stages!(fold(vectors, count));
    let mut sums = [0.0; _];
    for index in 0..count.div_ceil(S::f32s::LEN) {
        super::store::<S>(vectors[index], &mut sums, index * S::f32s::LEN);
    }
    sums
}

#[inline(always)]
fn deal_rows<S: Simd, const STAGE: usize>(rows: [S::f32s; MAX_LANES]) -> [S::f32s; MAX_LANES] {
    let half = S::f32s::LEN / 2;
    let mut dealt = rows;
    for index in 0..half {
        (dealt[index], dealt[index + half]) = deal::<S, STAGE>(rows[2 * index], rows[2 * index + 1]);
    }
    dealt
}

#[inline(always)]
fn fold<S: Simd, const STAGE: usize>(mut vectors: [S::f32s; MOST_SUMS], at_first: usize) -> [S::f32s; MOST_SUMS] {
    let count = at_first.div_ceil(1 << STAGE);
    for index in 0..count.div_ceil(2) {
        let (even, odd) = deal::<S, STAGE>(vectors[2 * index], vectors[(2 * index + 1).min(count - 1)]);
        vectors[index] = even + odd;
    }
    vectors
}

/// Parts two vectors by bit `STAGE` of the lane that each value had before the first stage.
#[inline(always)]
fn deal<S: Simd, const STAGE: usize>(a: S::f32s, b: S::f32s) -> (S::f32s, S::f32s) {
    let cheaper = if STAGE < 2 { x86::deal_within_blocks::<S>(a, b) } else { x86::deal_blocks::<S>(a, b) };
    cheaper.unwrap_or(a.deinterleave(b))
}
