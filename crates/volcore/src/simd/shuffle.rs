//! Moves across lanes. Every bound here is a constant, so the loops unroll into registers.

use super::MAX_LANES;
use fearless_simd::prelude::*;

/// The most vectors that `lane_sums` takes.
pub const MOST_SUMS: usize = 24;

/// Transposes the square made of the first `LEN` vectors.
#[inline(always)]
pub fn transpose<S: Simd>(mut rows: [S::f32s; MAX_LANES]) -> [S::f32s; MAX_LANES] {
    rows = interleave::<S>(interleave::<S>(rows));
    if S::f32s::LEN >= 8 {
        rows = interleave::<S>(rows);
    }
    if S::f32s::LEN >= 16 {
        rows = interleave::<S>(rows);
    }
    rows
}

#[inline(always)]
fn interleave<S: Simd>(rows: [S::f32s; MAX_LANES]) -> [S::f32s; MAX_LANES] {
    let half = S::f32s::LEN / 2;
    let mut mixed = rows;
    for index in 0..half {
        (mixed[2 * index], mixed[2 * index + 1]) = rows[index].interleave(rows[index + half]);
    }
    mixed
}

/// The sum across lanes of each of the first `count` vectors.
/// Folding them in pairs takes a third of the work of summing each alone.
#[inline(always)]
pub fn lane_sums<S: Simd>(mut vectors: [S::f32s; MOST_SUMS], count: usize) -> [f32; MOST_SUMS + MAX_LANES] {
    let lanes = S::f32s::LEN;
    vectors = fold::<S>(fold::<S>(vectors, count), count.div_ceil(2));
    if lanes >= 8 {
        vectors = fold::<S>(vectors, count.div_ceil(4));
    }
    if lanes >= 16 {
        vectors = fold::<S>(vectors, count.div_ceil(8));
    }
    let mut sums = [0.0; _];
    for index in 0..count.div_ceil(lanes) {
        super::store::<S>(vectors[index], &mut sums, index * lanes);
    }
    sums
}

#[inline(always)]
fn fold<S: Simd>(mut vectors: [S::f32s; MOST_SUMS], count: usize) -> [S::f32s; MOST_SUMS] {
    for index in 0..count.div_ceil(2) {
        let (even, odd) = vectors[2 * index].deinterleave(vectors[(2 * index + 1).min(count - 1)]);
        vectors[index] = even + odd;
    }
    vectors
}
