//! Moves across lanes. Every bound here is a constant, so the loops unroll into registers.

use super::MAX_LANES;
use fearless_simd::prelude::*;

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

/// The sum across lanes of each of the first `count` vectors, where `count` is a power of two.
/// Folding them in pairs takes a third of the work of summing each alone.
#[inline(always)]
pub fn lane_sums<S: Simd>(mut vectors: [S::f32s; MAX_LANES], count: usize) -> [f32; MAX_LANES] {
    let lanes = S::f32s::LEN;
    vectors = fold::<S>(fold::<S>(vectors, count), count / 2);
    if lanes >= 8 {
        vectors = fold::<S>(vectors, count / 4);
    }
    if lanes >= 16 {
        vectors = fold::<S>(vectors, count / 8);
    }
    let mut sums = [0.0; MAX_LANES];
    for index in 0..count.div_ceil(lanes) {
        super::store::<S>(vectors[index], &mut sums, index * lanes);
    }
    sums
}

#[inline(always)]
fn fold<S: Simd>(mut vectors: [S::f32s; MAX_LANES], count: usize) -> [S::f32s; MAX_LANES] {
    for index in 0..(count / 2).max(1) {
        let partner = if count > 1 { 2 * index + 1 } else { 0 };
        let (even, odd) = vectors[2 * index].deinterleave(vectors[partner]);
        vectors[index] = even + odd;
    }
    vectors
}
