//! Short cuts that only AVX-512 or AVX2 has. Each gives `None` on other instruction sets, which the compiler sees.

use super::{MAX_LANES, bfloat::Bfloat16};
use fearless_simd::prelude::*;

/// Evaluates intrinsics on the named slices, each loaded as a register. It is `None` on any other `$level`.
macro_rules! on_level {
    ($level:ident, $vector:ident, $register:ident; $simd:expr, $($name:ident = $values:expr),+ => $body:expr) => {{
        let _ = ($($values),+);
        match $simd.level() {
            #[cfg(target_arch = "x86_64")]
            super::Level::$level(level) => {
                use fearless_simd::{$vector, kernel};
                use std::arch::x86_64::*;
                kernel!(
                    #[inline(always)]
                    fn evaluate(_level: $level, $($name: $register),+) -> $register {
                        $body
                    }
                );
                let result = evaluate(level, $($vector::from_slice(level, $values).into()),+);
                Some(S::f32s::from_slice($simd, $vector::simd_from(level, result).as_slice()))
            }
            _ => None::<S::f32s>,
        }
    }};
}

/// The result on AVX-512. Elsewhere it makes the function return `None`.
macro_rules! on_avx512 {
    ($($terms:tt)+) => { on_level!(Avx512, f32x16, __m512; $($terms)+)? };
}

/// A shuffle of two vectors, by one intrinsic on AVX-512 and by another on AVX2.
macro_rules! shuffled {
    ($a:ident, $b:ident, $wide:expr, $narrow:expr) => {
        on_level!(Avx512, f32x16, __m512; $a.token(), a = $a.as_slice(), b = $b.as_slice() => $wide(a, b))
            .or(on_level!(Avx2, f32x8, __m256; $a.token(), a = $a.as_slice(), b = $b.as_slice() => $narrow(a, b)))?
    };
}

/// A function at the multiple of a quarter nearest to `|x|`, from its values at 0, 0.25, ... 7.75, and what is left
/// of `|x|` past that multiple. Beyond the last value nothing is left.
#[inline(always)]
pub(super) fn nearest_quarter<S: Simd>(x: S::f32s, values: &[f32; 2 * MAX_LANES]) -> Option<(S::f32s, S::f32s)> {
    let size = size_up_to::<S>(x, 7.75)?;
    // Adding 2^21 rounds to quarters and leaves their number in the low bits.
    let known = look_up::<S>(values, size + 2_097_152.0)?;
    Some((known, on_avx512!(x.token(), size = size.as_slice() => _mm512_reduce_ps::<0x28>(size))))
}

/// A function of `|x|`, from the slopes and the intercepts of its lines about 0, 0.125, ... 3.875. It ends there.
#[inline(always)]
pub(super) fn line_by_eighths<S: Simd>(
    x: S::f32s,
    [slopes, intercepts]: &[[f32; 2 * MAX_LANES]; 2],
) -> Option<S::f32s> {
    let size = size_up_to::<S>(x, 3.875)?;
    let eighths = size + 1_048_576.0;
    Some(size.mul_add(look_up::<S>(slopes, eighths)?, look_up::<S>(intercepts, eighths)?))
}

/// `min(|x|, limit)`.
#[inline(always)]
fn size_up_to<S: Simd>(x: S::f32s, limit: f32) -> Option<S::f32s> {
    Some(on_avx512!(x.token(), x = x.as_slice(), limit = &[limit; MAX_LANES] => _mm512_range_ps::<0b1010>(x, limit)))
}

/// The values whose numbers are in the five low bits of `at`.
#[inline(always)]
fn look_up<S: Simd>(values: &[f32; 2 * MAX_LANES], at: S::f32s) -> Option<S::f32s> {
    let (low, high) = values.split_at(MAX_LANES);
    Some(on_avx512!(at.token(), at = at.as_slice(), low = low, high = high => {
        _mm512_permutex2var_ps(low, _mm512_castps_si512(at), high)
    }))
}

/// `deinterleave` inside each block of four lanes, which has twice the pipes of a shuffle across blocks.
#[inline(always)]
pub(super) fn deal_within_blocks<S: Simd>(a: S::f32s, b: S::f32s) -> Option<(S::f32s, S::f32s)> {
    let even = shuffled!(a, b, _mm512_shuffle_ps::<0x88>, _mm256_shuffle_ps::<0x88>);
    Some((even, shuffled!(a, b, _mm512_shuffle_ps::<0xdd>, _mm256_shuffle_ps::<0xdd>)))
}

/// `deinterleave` of whole blocks of four lanes.
#[inline(always)]
pub(super) fn deal_blocks<S: Simd>(a: S::f32s, b: S::f32s) -> Option<(S::f32s, S::f32s)> {
    let even = shuffled!(a, b, _mm512_shuffle_f32x4::<0x88>, _mm256_permute2f128_ps::<0x20>);
    Some((even, shuffled!(a, b, _mm512_shuffle_f32x4::<0xdd>, _mm256_permute2f128_ps::<0x31>)))
}

/// In each lane, a half of `a` above the same half of `b`: the upper if `UPPER`, and else the lower.
#[inline(always)]
pub(super) fn join_halves<S: Simd, const UPPER: bool>(a: S::f32s, b: S::f32s) -> Option<S::f32s> {
    let places: [f32; MAX_LANES] = std::array::from_fn(|lane| {
        let half = 2 * lane as u32 + u32::from(UPPER);
        f32::from_bits(half << 16 | (2 * MAX_LANES as u32 + half))
    });
    Some(on_avx512!(a.token(), a = a.as_slice(), b = b.as_slice(), places = &places => {
        let [a, places, b] = [_mm512_castps_si512(a), _mm512_castps_si512(places), _mm512_castps_si512(b)];
        _mm512_castsi512_ps(_mm512_permutex2var_epi16(a, places, b))
    }))
}

/// `sum` plus the dot products of pairs of bfloat16. It is in assembly, as the intrinsic cannot be inlined into
/// functions that are compiled for all processors with AVX-512.
#[inline(always)]
pub(super) fn dot_add<S: Simd>(_proof: Bfloat16, a: S::f32s, b: S::f32s, sum: S::f32s) -> Option<S::f32s> {
    Some(on_avx512!(a.token(), a = a.as_slice(), b = b.as_slice(), sum = sum.as_slice() => {
        let mut sum = sum;
        // SAFETY: the proof says that the processor has the instruction, which touches only these registers.
        unsafe {
            std::arch::asm!(
                "vdpbf16ps {}, {}, {}", inout(zmm_reg) sum, in(zmm_reg) a, in(zmm_reg) b,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        sum
    }))
}
