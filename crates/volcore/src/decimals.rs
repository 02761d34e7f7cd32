//! Prices as whole numbers of a decimal unit, in which they take a half or a quarter of the room and lose nothing.

use crate::simd::Level;
use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;

/// The values that are tried at once, so that a column that is not decimal is given up early.
const BLOCK: usize = 1024;

/// A type of whole number in which a column may be held.
pub trait Count: Copy + Into<i32> {
    /// The count that stands for NaN.
    const MISSING: i32;
    /// The least and the greatest of the others.
    const RANGE: (i32, i32);
    /// The units in one, finest first. The coarser ones leave room for larger prices.
    const SCALES: [f64; 3];
    fn narrowed(count: i32) -> Self;
}

impl Count for u16 {
    const MISSING: i32 = u16::MAX as i32;
    const RANGE: (i32, i32) = (0, Self::MISSING - 1);
    const SCALES: [f64; 3] = [100.0, 10.0, 1.0];
    fn narrowed(count: i32) -> Self {
        count as u16
    }
}

impl Count for i32 {
    const MISSING: i32 = i32::MIN;
    const RANGE: (i32, i32) = (-i32::MAX, i32::MAX);
    const SCALES: [f64; 3] = [1e6, 1e4, 1e2];
    fn narrowed(count: i32) -> Self {
        count
    }
}

/// Fills `counts`, and returns the scale by which `from_counts` gives every value back exactly. None if there is none.
pub fn to_counts<C: Count>(values: &[f64], counts: &mut [C]) -> Option<f64> {
    let level = Level::new();
    C::SCALES.into_iter().find(|&scale| {
        let mut blocks = values.chunks(BLOCK).zip(counts.chunks_mut(BLOCK));
        blocks.all(|(values, counts)| dispatch!(level, simd => count(simd, values, scale, counts)))
    })
}

pub fn from_counts<C: Count>(counts: &[C], scale: f64, values: &mut [f64]) {
    dispatch!(Level::new(), simd => restore(simd, counts, scale, values));
}

#[simd]
fn count<S: Simd, C: Count>(_simd: S, values: &[f64], scale: f64, counts: &mut [C]) -> bool {
    let mut is_exact = true;
    for (count, &value) in counts.iter_mut().zip(values) {
        let rounded = (value * scale).round_ties_even();
        let fits = (f64::from(C::RANGE.0) <= rounded) & (rounded <= f64::from(C::RANGE.1));
        // SAFETY: that is finite and within the range of `i32`. A plain cast would not be vectorised.
        let wide = unsafe { if fits { rounded } else { f64::from(C::MISSING) }.to_int_unchecked() };
        *count = C::narrowed(wide);
        is_exact &= value.is_nan() | (value_of::<C>(wide, scale) == value);
    }
    is_exact
}

#[simd]
fn restore<S: Simd, C: Count>(_simd: S, counts: &[C], scale: f64, values: &mut [f64]) {
    values.iter_mut().zip(counts).for_each(|(value, &count)| *value = value_of::<C>(count.into(), scale));
}

/// Division is rounded correctly, so it gives the same number as reading the decimal digits does.
#[inline(always)]
fn value_of<C: Count>(count: i32, scale: f64) -> f64 {
    if count == C::MISSING { f64::NAN } else { f64::from(count) / scale }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The scale of a few thousand prices in cents and some others, once they have come back bit for bit.
    fn scale_with<C: Count>(cents: u32, others: &[&str]) -> Option<f64> {
        let texts = (0..5000).map(|step| format!("{}.{:02}", step * cents / 100, step * cents % 100));
        let texts = texts.chain(["NaN"].iter().chain(others).map(|text| text.to_string()));
        let values: Vec<f64> = texts.map(|text| text.parse().unwrap()).collect();
        let (mut counts, mut restored) = (vec![C::narrowed(0); values.len()], vec![0.0; values.len()]);
        let scale = to_counts(&values, &mut counts)?;
        from_counts(&counts, scale, &mut restored);
        assert!(values.iter().zip(restored).all(|(a, b)| a.to_bits() == b.to_bits()));
        Some(scale)
    }

    #[test]
    fn prices_come_back_exactly() {
        for (other, scale) in [("0.123456", 1e6), ("5230.0625", 1e4), ("1000000.05", 1e2)] {
            assert_eq!(scale_with::<i32>(1, &["-0.07", other]), Some(scale));
        }
        for (cents, other, scale) in [(1, "655.34", 100.0), (50, "6553.4", 10.0), (500, "65534", 1.0)] {
            assert_eq!(scale_with::<u16>(cents, &[other]), Some(scale));
        }
    }

    #[test]
    fn other_numbers_are_refused() {
        for odd in [1.0 / 3.0, 0.1 + 0.2, 1e-7, 3e7, f64::INFINITY, f64::from(i32::MIN) / 1e2] {
            assert_eq!(to_counts(&[1.25, odd], &mut [0_i32; 2]), None, "{odd}");
        }
        for odd in ["655.35", "655.36", "-0.01", "0.005", "inf"] {
            assert_eq!(scale_with::<u16>(1, &[odd]), None, "{odd}");
        }
    }
}
