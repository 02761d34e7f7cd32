//! How a network's outputs move with its last inputs.

use super::precision::Weights;
use super::tile::{Lookahead, Rows, TILE, Tile, gather};
use super::{Shape, pass};
use crate::simd::{Level, MAX_LANES};
use fearless_simd::dispatch;

/// For each row of `inputs`, followed by the `factors`: the output, and then its slope in each factor.
/// The sizes must match the shape.
pub fn sensitivities(shape: &Shape, parameters: &[f32], inputs: &[f32], factors: &[f32], level: Level) -> Vec<f64> {
    let width = shape.inputs() - factors.len();
    let (mut tile, mut results) = (Tile::new(shape), Vec::new());
    let in_order: [u32; TILE] = std::array::from_fn(|row| row as u32);
    for inputs in inputs.chunks(TILE * width) {
        let (padded, count) = ([inputs, &[0.0; MAX_LANES]].concat(), inputs.len() / width);
        let rows = Rows { values: &padded, stride: width, columns: width };
        let mut nothing_ahead = Lookahead::new(rows, &[], 1);
        let outputs = dispatch!(level, simd => {
            gather(simd, rows, &in_order[..count], &mut tile, 0);
            tile.lines[width..].iter_mut().zip(factors).for_each(|(line, &factor)| line.0.fill(factor));
            let line = pass::forward(simd, shape, Weights::single(parameters), &mut tile, &mut nothing_ahead);
            let outputs = std::mem::replace(&mut line.0, [1.0; _]);
            pass::backward(simd, shape, Weights::single(parameters), &mut tile, None, &mut nothing_ahead);
            outputs
        });
        for row in 0..count {
            results.push(outputs[row].into());
            results.extend(tile.lines[width..shape.inputs()].iter().map(|line| f64::from(line.0[row])));
        }
    }
    results
}
