//! Checksums of a slice. They are stored, so they must never change between releases.

use super::{JudgedSlice, Slice, Verdict};
use fearless_simd::Simd;
use fearless_simd_macros::simd;

/// Rounded, so that a number read by another route, such as a percentage, gives the same sum.
#[inline(always)]
fn mix(state: u64, value: f64) -> u64 {
    let scaled = if value.abs() < 9e11 { value * 1e7 + 0.5 } else { 0.0 };
    // SAFETY: that is finite and within the range of `i64`. A plain cast would not be vectorised.
    let rounded: i64 = unsafe { scaled.to_int_unchecked() };
    let mixed = (state ^ rounded as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ (mixed >> 32)
}

fn right(is_call: bool) -> u64 {
    1 + u64::from(is_call)
}

/// The checksum of the quotes as they were read.
#[simd]
pub fn as_read<S: Simd>(_simd: S, slice: &Slice) -> u64 {
    // A column at a time, so that the quotes' chains of multiplications overlap.
    let mut states: Vec<_> = slice.is_call.iter().map(|&is_call| right(is_call)).collect();
    for column in [slice.strikes, slice.bids, slice.asks, slice.vendor_vols] {
        states.iter_mut().zip(column).for_each(|(state, &value)| *state = mix(*state, value));
    }
    states.into_iter().fold(0, u64::wrapping_add)
}

/// The checksum of the kept quotes, with their vols and their forward.
pub fn as_kept(slice: &JudgedSlice, verdicts: &[u8]) -> u64 {
    let kept = (0..verdicts.len()).filter(|&index| verdicts[index] == Verdict::Kept as u8);
    let quote = |index: usize| {
        let numbers = [slice.strikes[index], slice.vols[index], slice.forward + slice.tau];
        numbers.into_iter().fold(right(slice.is_call[index]), mix)
    };
    kept.map(quote).fold(0, u64::wrapping_add)
}
