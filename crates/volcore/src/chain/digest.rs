//! Checksums of a slice. They are stored, so they must never change between releases.

use super::{Forward, Judged, Slice, Verdict};

/// Rounded, so that a number read by another route, such as a percentage, gives the same sum.
fn mix(state: u64, value: f64) -> u64 {
    let mixed = (state ^ (value * 1e7 + 0.5) as i64 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ (mixed >> 32)
}

fn contract(slice: &Slice, index: usize) -> u64 {
    mix(1 + u64::from(slice.is_call[index]), slice.strikes[index])
}

/// Of the quotes as they were read.
pub fn as_read(slice: &Slice) -> u64 {
    let columns = [slice.bids, slice.asks, slice.vendor_vols];
    let quote =
        |index: usize| columns.iter().filter_map(|column| column.get(index).copied()).fold(contract(slice, index), mix);
    (0..slice.strikes.len()).map(quote).fold(0, u64::wrapping_add)
}

/// Of the kept quotes, with their vols and their forward.
pub fn as_kept(slice: &Slice, forward: Option<&Forward>, judged: &Judged) -> u64 {
    let kept = (0..judged.verdicts.len()).filter(|&index| judged.verdicts[index] == Verdict::Kept);
    let shared = forward.map_or(0.0, |forward| forward.carry.expiry.forward + slice.tau);
    let quote = |(position, index): (usize, usize)| {
        let vol = judged.bands.get(position).map_or_else(|| slice.vendor_vols[index], |band| band[1]);
        mix(mix(contract(slice, index), vol), shared)
    };
    kept.enumerate().map(quote).fold(0, u64::wrapping_add)
}
