//! The order of an epoch's samples, computed on demand.
//!
//! A stored shuffle is serial work and costs a tenth of a small network's epoch. This is a keyed
//! Feistel permutation with cycle walking (Black and Rogaway, "Ciphers with Arbitrary Finite
//! Domains", 2002), so each thread finds its own rows.

use crate::simd::MAX_LANES;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use rand::Rng;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Order {
    count: u32,
    low_bits: u32,
    high_range: u32,
    keys: [[u32; 2]; 2],
}

impl Order {
    pub fn shuffled(count: usize, generator: &mut impl Rng) -> Self {
        let count = count as u32;
        let low_bits = count.ilog2().div_ceil(2);
        let keys = [(); 2].map(|()| [generator.next_u32(), generator.next_u32()]);
        Self { count, low_bits, high_range: count.div_ceil(1 << low_bits), keys }
    }

    /// Replaces each position with its row. All go through one half of a round before the next, so that their long
    /// chains of products overlap.
    #[inline(always)]
    fn permute(&self, positions: &mut [u32]) {
        let scramble = |half: u32, key: u32| {
            let mixed = (half ^ key).wrapping_mul(0x9e37_79b1);
            (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b) >> 16
        };
        let mask = (1 << self.low_bits) - 1;
        for [first, second] in self.keys {
            for position in positions.iter_mut() {
                let low = *position & mask;
                let high = (*position >> self.low_bits) + ((scramble(low, first) * self.high_range) >> 16);
                *position = high.min(high.wrapping_sub(self.high_range)) << self.low_bits | low;
            }
            for position in positions.iter_mut() {
                *position ^= scramble(*position >> self.low_bits, second) & mask;
            }
        }
    }

    /// Follows each row that is out of range along its cycle, to the first that is not.
    #[inline(always)]
    fn walk_in(&self, rows: &mut [u32]) {
        for row in rows {
            while *row >= self.count {
                self.permute(std::slice::from_mut(row));
            }
        }
    }
}

/// Fills `rows` with the samples at the positions from `first` on.
#[simd]
pub(super) fn fill<S: Simd>(_simd: S, order: &Order, first: usize, rows: &mut [u32]) {
    for (position, row) in (first as u32..(first + rows.len()) as u32).zip(rows.iter_mut()) {
        *row = position;
    }
    order.permute(rows);
    // Few rows fall outside, so whole vectors of them are passed over at once.
    let (vectors, rest) = rows.as_chunks_mut::<MAX_LANES>();
    for vector in vectors {
        if vector.iter().fold(false, |any, &row| any | (row >= order.count)) {
            order.walk_in(vector);
        }
    }
    order.walk_in(rest);
}

#[cfg(test)]
mod tests {
    use super::*;
    use fearless_simd::{Level, dispatch};
    use rand::SeedableRng;

    fn rows(count: usize, seed: u64) -> Vec<u32> {
        let order = Order::shuffled(count, &mut rand_pcg::Pcg64::seed_from_u64(seed));
        let mut rows = vec![0; count];
        dispatch!(Level::new(), simd => fill(simd, &order, 0, &mut rows));
        rows
    }

    #[test]
    fn every_sample_comes_once() {
        for count in (1..300).chain([4096, 4097, 80_000]) {
            let mut rows = rows(count, count as u64);
            rows.sort_unstable();
            assert!(rows.into_iter().eq(0..count as u32), "{count} samples");
        }
    }

    #[test]
    fn a_batch_is_spread_like_a_random_draw() {
        let chi_squared = |seed| {
            let mut bins = [0.0_f64; 20];
            rows(80_000, seed)[..1000].iter().for_each(|&row| bins[row as usize / 4000] += 1.0);
            bins.iter().map(|seen| (seen - 50.0).powi(2) / 50.0).sum::<f64>()
        };
        let mean = (0..100).map(chi_squared).sum::<f64>() / 100.0;
        assert!((16.5..21.5).contains(&mean), "{mean} with 19 degrees of freedom");
    }
}
