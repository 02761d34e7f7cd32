//! Training rows, packed for gathering in random order.

use super::{Error, require, tile::Rows};
use crate::simd::MAX_LANES;
use crate::simd::bfloat::{self, Bfloat16};
use memmap2::{MmapMut, MmapOptions};

const HUGE_PAGE: usize = 2 << 20;

/// Rows of inputs, each followed by its target and the root of its weight, padded to cache lines.
pub struct Samples {
    // Mapped rather than allocated, to get alignment and huge pages: a shuffled epoch misses the TLB otherwise.
    memory: MmapMut,
    count: usize,
    inputs: usize,
    rounding: Option<Bfloat16>,
    /// The words of a row that are in use.
    columns: usize,
    stride: usize,
}

impl Samples {
    /// `inputs` is row-major with one row for each target. If they are rounded, passes over them run in mixed precision.
    pub fn new(inputs: &[f32], targets: &[f32], weights: &[f32], rounding: Option<Bfloat16>) -> Result<Self, Error> {
        let count = targets.len();
        require((1..1 << 30).contains(&count), "there must be between one and a billion samples")?;
        require(!inputs.is_empty() && inputs.len().is_multiple_of(count), "each target needs a row of inputs")?;
        require(weights.len() == count, "each target needs a weight")?;
        let width = inputs.len() / count;
        let words = if rounding.is_some() { width.div_ceil(2) } else { width };
        let stride = (words + 2).next_multiple_of(MAX_LANES);
        // Linux aligns a mapping to huge pages only if it is a whole number of them.
        // A few samples are not worth clearing one.
        let bytes = count * stride * size_of::<f32>();
        let bytes = if bytes < HUGE_PAGE { bytes } else { bytes.next_multiple_of(HUGE_PAGE) };
        let mut options = MmapOptions::new();
        if bytes < HUGE_PAGE {
            // Small pages are several times cheaper at once than fault by fault.
            options.populate();
        }
        let mut memory = options.len(bytes).map_anon().map_err(|_| Error::OutOfMemory)?;
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        let packed = bytemuck::cast_slice_mut::<u8, f32>(&mut memory).chunks_exact_mut(stride);
        for (row, (packed, given)) in packed.zip(inputs.chunks_exact(width)).enumerate() {
            let ends = [targets[row], weights[row].sqrt()];
            if !given.iter().chain(&ends).fold(true, |all, value| all & value.is_finite()) {
                return Err(Error::NotFinite { row });
            }
            match rounding {
                Some(_) => bfloat::pack_row(given, packed),
                None => packed[..width].copy_from_slice(given),
            }
            packed[words..words + 2].copy_from_slice(&ends);
        }
        Ok(Self { memory, count, inputs: width, rounding, columns: words + 2, stride })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn inputs(&self) -> usize {
        self.inputs
    }

    pub(super) fn rounding(&self) -> Option<Bfloat16> {
        self.rounding
    }

    pub(super) fn rows(&self) -> Rows<'_> {
        Rows { values: bytemuck::cast_slice(&self.memory), stride: self.stride, columns: self.columns }
    }
}
