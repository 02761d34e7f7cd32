//! The processor's ceiling, which benchmarks compare the kernels with.

use super::Level;
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use std::{hint::black_box, time::Instant};

const CHAINS: usize = 12;
const ROUNDS: usize = 10_000_000;

/// Floating-point operations a second when `threads` threads do nothing but fused multiply-adds.
pub fn fma_peak(level: Level, threads: usize) -> f64 {
    let start = Instant::now();
    let operations = crate::parallel::map(threads, 0..threads, |_| dispatch!(level, simd => spin(simd)));
    operations.iter().sum::<f64>() / start.elapsed().as_secs_f64()
}

#[simd]
fn spin<S: Simd>(simd: S) -> f64 {
    let factor = black_box(S::f32s::splat(simd, 0.5));
    let mut chains = black_box([factor; CHAINS]);
    for _ in 0..ROUNDS {
        for chain in &mut chains {
            *chain = chain.mul_add(factor, factor);
        }
    }
    black_box(chains);
    (2 * CHAINS * ROUNDS * S::f32s::LEN) as f64
}
