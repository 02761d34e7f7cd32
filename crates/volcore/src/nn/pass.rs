//! One tile's way through a network.

use super::activation::{Linear, with_unit};
use super::precision::{Precision, Weights, lines_by_sample};
use super::shape::Layer;
use super::tile::{Line, Lookahead, Tile};
use super::{Shape, dense};
use crate::simd::{load, math::within, store};
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

/// Runs the inputs in the tile's first lines through every layer, and returns the outputs.
pub(super) fn forward<'t, S: Simd, P: Precision>(
    simd: S,
    shape: &Shape,
    weights: Weights<P>,
    tile: &'t mut Tile,
    ahead: &mut Lookahead,
) -> &'t mut Line {
    for (depth, layer) in shape.layers.iter().enumerate() {
        let (before, after) = tile.lines.split_at_mut(layer.first_unit_line());
        let (inputs, outputs) = (&before[layer.first_line..][..P::words(layer.inputs)], (after, layer.units));
        let weights = (weights.format, &weights.forward[layer.parameters.clone()]);
        if depth + 1 == shape.layers.len() {
            dense::forward::<S, P, Linear>(simd, weights, inputs, outputs, tile.len, ahead);
        } else {
            with_unit!(shape.activation, U => dense::forward::<S, P, U>(simd, weights, inputs, outputs, tile.len, ahead));
        }
    }
    &mut tile.lines[shape.output_layer().first_unit_line()]
}

/// What a tile's outputs are compared with.
pub(super) struct Targets {
    pub values: Line,
    /// Zero for the samples that only fill a group.
    pub root_weights: Line,
}

/// Replaces each output with half the derivative of its Huber loss, and returns the weighted sum
/// of squared residuals. The loss is quadratic for weighted residuals up to `threshold`.
#[simd]
pub(super) fn compare<S: Simd, P: Precision>(simd: S, outputs: &mut [f32], targets: &Targets, threshold: f32) -> f32 {
    let mut squares = S::f32s::splat(simd, 0.0);
    for at in (0..outputs.len()).step_by(S::f32s::LEN) {
        let root_weight = load(simd, &targets.root_weights.0, at);
        let residual = (load(simd, outputs, at) - load(simd, &targets.values.0, at)) * root_weight;
        squares = residual.mul_add(residual, squares);
        let error = within::<S>(residual, threshold) * root_weight;
        store::<S>(P::pack::<S>([error, S::f32s::splat(simd, 0.0)]), outputs, at);
    }
    squares.reduce_sum()
}

/// Carries the errors in the output line back through every layer, and adds to `gradient`.
/// Without one, or for a decoder, it also leaves the inputs' errors in their lines.
pub(super) fn backward<S: Simd, P: Precision>(
    simd: S,
    shape: &Shape,
    weights: Weights<P>,
    tile: &mut Tile,
    mut gradient: Option<&mut [f32]>,
    ahead: &mut Lookahead,
) {
    for (depth, layer) in shape.layers.iter().enumerate().rev() {
        let (before, after) = tile.lines.split_at_mut(layer.first_unit_line());
        let (inputs, errors) =
            (&mut before[layer.first_line..][..P::words(layer.inputs)], &after[..P::words(layer.units)]);
        if let Some(gradient) = &mut gradient {
            let len = P::words(tile.len);
            let inputs = &lines_by_sample::<S, P>(simd, inputs, len, &mut tile.room)[..layer.inputs];
            let cells = &mut gradient[layer.parameters.clone()];
            dense::weight_gradient(simd, weights.format, cells, inputs, (errors, layer.units), len, ahead);
        }
        let (inputs, weights) = ((inputs, layer.inputs), (weights.format, &weights.backward[layer.parameters.clone()]));
        if depth > 0 {
            with_unit!(shape.activation, U => dense::backward::<S, P, U>(simd, weights, inputs, errors, tile.len, ahead));
        } else if gradient.is_none() || shape.factors > 0 {
            dense::backward::<S, P, Linear>(simd, weights, inputs, errors, tile.len, ahead);
        }
    }
}

/// About how often a forward and a backward pass over a full tile call `Lookahead::step`, at least.
pub(super) fn steps(shape: &Shape) -> usize {
    let backward = |layer: &Layer| layer.units.div_ceil(4) * (4 + (layer.inputs + 1).div_ceil(6));
    shape.layers.iter().map(|layer| 4 * layer.units.div_ceil(4) + backward(layer)).sum()
}
