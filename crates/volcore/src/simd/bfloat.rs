//! Bfloat16: the upper half of an `f32`, with its range and 8 bits of precision. Two fill a word, and one
//! instruction multiplies both by another word's and adds the products to an `f32`.
//!
//! Words are carried in `f32` vectors and slices, and are only ever moved.

use super::{Level, x86};
use fearless_simd::prelude::*;

const UPPER: u32 = 0xffff_0000;
const HALF_A_PLACE: u32 = 0x8000;
const ONLY_AVX512: &str = "only AVX-512 trains in bfloat16";

/// Proof that this processor has the instruction.
#[derive(Clone, Copy, Debug)]
pub struct Bfloat16(());

impl Bfloat16 {
    /// The proof, where the instruction is worth using with `level`. AMD's processors run it as often as a
    /// multiply-add. Intel's have it too, but give their speed in this format to the matrix unit.
    pub fn detect(level: Level) -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if matches!(level, Level::Avx512(_)) && is_x86_feature_detected!("avx512bf16") {
            // Of the two makers, only AMD has SSE4a.
            return is_x86_feature_detected!("sse4a").then_some(Self(()));
        }
        let _ = level;
        None
    }

    /// `sum` plus, in each lane, the dot product of two words. The vectors must be those of the level detected with.
    #[inline(always)]
    pub fn dot_add<S: Simd>(self, left: S::f32s, right: S::f32s, sum: S::f32s) -> S::f32s {
        x86::dot_add::<S>(self, left, right, sum).expect(ONLY_AVX512)
    }
}

/// The word of two values, each rounded to the nearest. The first takes the upper half.
#[inline(always)]
pub const fn word(first: f32, second: f32) -> f32 {
    f32::from_bits(
        first.to_bits().wrapping_add(HALF_A_PLACE) & UPPER | second.to_bits().wrapping_add(HALF_A_PLACE) >> 16,
    )
}

/// Writes the words of neighbouring values to the start of `words`, with a zero to make up the last.
#[inline(always)]
pub fn pack_row(values: &[f32], words: &mut [f32]) {
    let (pairs, rest) = values.as_chunks();
    words.iter_mut().zip(pairs).for_each(|(cell, &[first, second])| *cell = word(first, second));
    if let [last] = rest {
        words[pairs.len()] = word(*last, 0.0);
    }
}

/// `word` in each lane.
#[inline(always)]
pub fn pack<S: Simd>([first, second]: [S::f32s; 2]) -> S::f32s {
    regroup::<S>(
        S::f32s::from_bits(first.to_bits() + HALF_A_PLACE),
        S::f32s::from_bits(second.to_bits() + HALF_A_PLACE),
    )[0]
}

/// The two values of each word.
#[inline(always)]
pub fn unpack<S: Simd>(words: S::f32s) -> [S::f32s; 2] {
    [S::f32s::from_bits(words.to_bits() & UPPER), S::f32s::from_bits(words.to_bits() << 16)]
}

/// From two words in each lane: the word of their first values, and that of their second.
#[inline(always)]
pub fn regroup<S: Simd>(one: S::f32s, other: S::f32s) -> [S::f32s; 2] {
    [
        x86::join_halves::<S, true>(one, other).expect(ONLY_AVX512),
        x86::join_halves::<S, false>(one, other).expect(ONLY_AVX512),
    ]
}
