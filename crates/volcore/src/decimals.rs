//! Prices as whole numbers of a decimal unit, in which they take half the room and lose nothing.

use crate::simd::Level;
use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;

/// The count that stands for NaN.
const MISSING: i32 = i32::MIN;
/// The units in one, finest first. The coarser ones leave room for larger prices.
const SCALES: [f64; 3] = [1e6, 1e4, 1e2];
/// The values that are tried at once, so that a column that is not decimal is given up early.
const BLOCK: usize = 1024;

/// Fills `counts`, and returns the scale by which `from_counts` gives every value back exactly. None if there is none.
pub fn to_counts(values: &[f64], counts: &mut [i32]) -> Option<f64> {
    let level = Level::new();
    SCALES.into_iter().find(|&scale| {
        let mut blocks = values.chunks(BLOCK).zip(counts.chunks_mut(BLOCK));
        blocks.all(|(values, counts)| dispatch!(level, simd => count(simd, values, scale, counts)))
    })
}

pub fn from_counts(counts: &[i32], scale: f64, values: &mut [f64]) {
    dispatch!(Level::new(), simd => restore(simd, counts, scale, values));
}

#[simd]
fn count<S: Simd>(_simd: S, values: &[f64], scale: f64, counts: &mut [i32]) -> bool {
    let mut is_exact = true;
    for (count, &value) in counts.iter_mut().zip(values) {
        let rounded = (value * scale).round_ties_even();
        let rounded = if rounded.abs() <= f64::from(i32::MAX) { rounded } else { f64::from(MISSING) };
        // SAFETY: that is finite and within the range of `i32`. A plain cast would not be vectorised.
        *count = unsafe { rounded.to_int_unchecked() };
        is_exact &= value.is_nan() | (value_of(*count, scale) == value);
    }
    is_exact
}

#[simd]
fn restore<S: Simd>(_simd: S, counts: &[i32], scale: f64, values: &mut [f64]) {
    values.iter_mut().zip(counts).for_each(|(value, &count)| *value = value_of(count, scale));
}

/// Division is rounded correctly, so it gives the same number as reading the decimal digits does.
#[inline(always)]
fn value_of(count: i32, scale: f64) -> f64 {
    if count == MISSING { f64::NAN } else { f64::from(count) / scale }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prices_come_back_exactly() {
        for (largest, expected) in [("0.123456", 1e6), ("5230.0625", 1e4), ("1000000.05", 1e2)] {
            let texts = (0..5000).map(|cents| format!("{}.{:02}", cents / 100, cents % 100));
            let texts = texts.chain(["NaN", "-0.07", largest].map(String::from));
            let values: Vec<f64> = texts.map(|text| text.parse().unwrap()).collect();
            let (mut counts, mut restored) = (vec![0; values.len()], vec![0.0; values.len()]);
            assert_eq!(to_counts(&values, &mut counts), Some(expected));
            from_counts(&counts, expected, &mut restored);
            assert!(values.iter().zip(restored).all(|(a, b)| a.to_bits() == b.to_bits()));
        }
    }

    #[test]
    fn other_numbers_are_refused() {
        for odd in [1.0 / 3.0, 0.1 + 0.2, 1e-7, 3e7, f64::INFINITY, f64::from(MISSING) / 1e2] {
            assert_eq!(to_counts(&[1.25, odd], &mut [0; 2]), None, "{odd}");
        }
    }
}
