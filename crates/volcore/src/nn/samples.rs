//! Training rows, packed for gathering in random order.

use super::{Error, require, tile::Rows};
use crate::simd::MAX_LANES;
use crate::simd::bfloat::{self, Bfloat16};

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed words, and the first of them that starts a cache line.
///
/// Many lie in huge pages, without which a shuffled epoch misses the TLB.
fn aligned(count: usize) -> Result<(Vec<f32>, usize), Error> {
    let bytes = count * size_of::<f32>();
    let step = if bytes < HUGE_PAGE { MAX_LANES * size_of::<f32>() } else { HUGE_PAGE };
    let (bytes, mut words) = (bytes.next_multiple_of(step), Vec::<f32>::new());
    words.try_reserve_exact((bytes + step) / size_of::<f32>()).map_err(|_| Error::OutOfMemory)?;
    let first = words.as_ptr().align_offset(step);
    #[cfg(target_os = "linux")]
    if step == HUGE_PAGE {
        // SAFETY: the range lies within the reserved capacity, and this advice changes no content.
        unsafe { libc::madvise(words.as_mut_ptr().add(first).cast(), bytes, libc::MADV_HUGEPAGE) };
    }
    words.resize(first + count, 0.0);
    Ok((words, first))
}

/// Rows of inputs, each followed by its target and the root of its weight, padded to cache lines.
pub struct Samples {
    memory: Vec<f32>,
    /// Where the first row starts.
    first: usize,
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
        let (mut memory, first) = aligned(count * stride)?;
        let packed = memory[first..].chunks_exact_mut(stride);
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
        Ok(Self { memory, first, count, inputs: width, rounding, columns: words + 2, stride })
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
        Rows { values: &self.memory[self.first..], stride: self.stride, columns: self.columns }
    }
}
