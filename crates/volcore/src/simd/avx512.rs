//! Short cuts that only AVX-512 has. Each gives `None` on other instruction sets, which the compiler sees.

use super::MAX_LANES;
use fearless_simd::prelude::*;

/// Evaluates intrinsics on the named slices, each loaded as a register.
macro_rules! on_avx512 {
    ($simd:expr, $($name:ident = $values:expr),+ => $body:expr) => {{
        let _ = ($($values),+);
        #[cfg(target_arch = "x86_64")]
        if let super::Level::Avx512(avx512) = $simd.level() {
            use fearless_simd::{f32x16, kernel};
            use std::arch::x86_64::*;
            kernel!(
                #[inline(always)]
                fn evaluate(_avx512: Avx512, $($name: __m512),+) -> __m512 {
                    $body
                }
            );
            let result = evaluate(avx512, $(f32x16::from_slice(avx512, $values).into()),+);
            return Some(S::f32s::from_slice($simd, f32x16::simd_from(avx512, result).as_slice()));
        }
        None
    }};
}

/// The lesser magnitude of `x` and `limit`, with the sign of `x`.
#[inline(always)]
pub(super) fn within<S: Simd>(x: S::f32s, limit: f32) -> Option<S::f32s> {
    on_avx512!(x.token(), x = x.as_slice(), limit = &[limit; MAX_LANES] => _mm512_range_ps::<0b0010>(x, limit))
}

/// What is left of `x` after taking away the nearest multiple of one half.
#[inline(always)]
pub(super) fn past_nearest_half<S: Simd>(x: S::f32s) -> Option<S::f32s> {
    on_avx512!(x.token(), x = x.as_slice() => _mm512_reduce_ps::<0x18>(x))
}

/// An odd function at the multiple of one half nearest to `x`, from its values at 0, 0.5, ... 7.5.
#[inline(always)]
pub(super) fn at_nearest_half<S: Simd>(x: S::f32s, values: [f32; MAX_LANES]) -> Option<S::f32s> {
    // Adding 1.5 * 2^22 rounds to halves and leaves their number, in two's complement, in the low bits.
    let halves = x + 6_291_456.0;
    let mut negative = [0.0; MAX_LANES];
    for at in 1..MAX_LANES {
        negative[at] = -values[MAX_LANES - at];
    }
    on_avx512!(x.token(), halves = halves.as_slice(), positive = &values, negative = &negative => {
        _mm512_permutex2var_ps(positive, _mm512_castps_si512(halves), negative)
    })
}
