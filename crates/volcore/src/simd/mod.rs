//! Vector building blocks, written once for every instruction set.

pub mod bfloat;
pub mod double;
pub mod math;
pub mod peak;
pub mod shuffle;
mod x86;

pub use fearless_simd::Level;
use fearless_simd::prelude::*;

/// The most `f32` lanes that any supported instruction set has.
pub const MAX_LANES: usize = 16;

/// A vector of `f32` of any width.
pub trait Floats<S: Simd>: SimdFloat<S, Element = f32> {}

impl<S: Simd, V: SimdFloat<S, Element = f32>> Floats<S> for V {}

/// The name of AVX-512 where training may round to bfloat16. All else runs as under `avx512`.
pub const MIXED_PRECISION: &str = "avx512bf16";

/// The instruction sets that this processor runs, best first.
pub fn levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let found = [
        bfloat::Bfloat16::detect(best).map(|_| (MIXED_PRECISION, best)),
        best.as_avx512().map(|simd| ("avx512", Level::Avx512(simd))),
        best.as_avx2().map(|simd| ("avx2", Level::Avx2(simd))),
        Some(("sse2", Level::baseline())),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let found = [Some((if cfg!(target_arch = "aarch64") { "neon" } else { "scalar" }, best))];
    found.into_iter().flatten().collect()
}

/// The `f32` lanes of an instruction set.
pub fn lanes<S: Simd>(_: S) -> usize {
    S::f32s::LEN
}

/// The vector that starts at `values[at]`.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[at..at + S::f32s::LEN])
}

/// Writes a vector from `values[at]` on.
#[inline(always)]
pub fn store<S: Simd>(vector: S::f32s, values: &mut [f32], at: usize) {
    vector.store_slice(&mut values[at..at + S::f32s::LEN]);
}

/// Asks for the cache line of `values[at]` ahead of its use. An index out of range is harmless.
#[inline(always)]
pub fn prefetch(values: &[f32], at: usize) {
    let address = values.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and writes nothing.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
