//! Batch prediction, on the training kernels.

use super::precision::Weights;
use super::tile::{Line, Lookahead, Rows, TILE, Tile, gather};
use super::{Error, Shape, pass, require};
use crate::parallel;
use crate::simd::{Level, MAX_LANES, load, store};
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

/// Multiply-adds that make a share of the work worth a thread's start.
const WORK_PER_SHARE: usize = 1 << 23;

/// Writes the output for each row of the row-major `inputs`, or NaN for one that is not finite.
///
/// `parameters` may hold several networks' one after another, whose outputs are averaged.
pub fn predict(
    shape: &Shape,
    parameters: &[f32],
    inputs: &[f32],
    outputs: &mut [f32],
    level: Level,
    threads: usize,
) -> Result<(), Error> {
    let width = shape.inputs();
    let members = parameters.chunks(shape.parameters());
    shape.check(members.clone().last().unwrap_or_default())?;
    let member_share = (members.len() as f32).recip();
    require(inputs.len() == outputs.len() * width, "the inputs do not match the network's shape")?;
    let share = (WORK_PER_SHARE / parameters.len()).max(4 * TILE).next_multiple_of(TILE);
    let in_order: [u32; 2 * TILE] = std::array::from_fn(|row| row as u32);
    parallel::map(threads, outputs.chunks_mut(share).enumerate(), |(index, outputs)| {
        let (mut tile, mut padded) = (Tile::new(shape), Vec::new());
        for (offset, outputs) in outputs.chunks_mut(TILE).enumerate() {
            let mut values = &inputs[(index * share + offset * TILE) * width..];
            // Whole vectors are read from each row, which would run off the end of the last ones.
            if values.len() < outputs.len() * width + MAX_LANES {
                padded.clear();
                padded.extend(values.iter().chain(&[0.0; MAX_LANES]));
                values = &padded;
            }
            let rows = Rows { values, stride: width, columns: width };
            let mut ahead = Lookahead::new(rows, &in_order[TILE..], pass::steps(shape) / 2);
            let sums = dispatch!(level, simd => {
                gather(simd, rows, &in_order[..outputs.len()], &mut tile, 0);
                let mut sums = faults(simd, &tile.lines[..width]);
                for member in members.clone() {
                    let line = pass::forward(simd, shape, Weights::single(member), &mut tile, &mut ahead);
                    sums.iter_mut().zip(&line.0).for_each(|(sum, output)| *sum += member_share * output);
                }
                sums
            });
            outputs.copy_from_slice(&sums[..outputs.len()]);
        }
    });
    Ok(())
}

/// NaN for each sample with an input that is not finite, and else zero. The activations would hide it.
#[simd]
fn faults<S: Simd>(simd: S, inputs: &[Line]) -> [f32; TILE] {
    let mut faults = [0.0; TILE];
    for at in (0..TILE).step_by(S::f32s::LEN) {
        let mut sum = S::f32s::splat(simd, 0.0);
        for line in inputs {
            sum += load(simd, &line.0, at);
        }
        store::<S>(sum * 0.0, &mut faults, at);
    }
    faults
}
