//! Adam (Kingma and Ba, 2015) with decoupled weight decay (Loshchilov and Hutter, 2019).

use super::matrix::flush;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

const FIRST_DECAY: f64 = 0.9;
const SECOND_DECAY: f64 = 0.999;
const EPSILON: f32 = 1e-8;

pub(super) struct Adam {
    first: Vec<f32>,
    second: Vec<f32>,
    decayed: (f64, f64),
    weight_decay: f32,
}

impl Adam {
    pub fn new(parameters: usize, weight_decay: f32) -> Self {
        Self { first: vec![0.0; parameters], second: vec![0.0; parameters], decayed: (1.0, 1.0), weight_decay }
    }
}

/// One step against `scale * gradient`.
#[simd]
pub(super) fn step<S: Simd>(
    _simd: S,
    adam: &mut Adam,
    parameters: &mut [f32],
    gradient: &[f32],
    scale: f32,
    rate: f32,
) {
    adam.decayed = (adam.decayed.0 * FIRST_DECAY, adam.decayed.1 * SECOND_DECAY);
    let stride = rate / (1.0 - adam.decayed.0) as f32;
    let unbias = (1.0 / (1.0 - adam.decayed.1)) as f32;
    let kept = 1.0 - rate * adam.weight_decay;
    let moments = adam.first.iter_mut().zip(&mut adam.second);
    for ((parameter, gradient), (first, second)) in parameters.iter_mut().zip(gradient).zip(moments) {
        let slope = scale * gradient;
        *first = flush(*first + (1.0 - FIRST_DECAY) as f32 * (slope - *first));
        *second = flush(*second + (1.0 - SECOND_DECAY) as f32 * (slope * slope - *second));
        *parameter = flush(kept * *parameter - stride * *first / ((unbias * *second).sqrt() + EPSILON));
    }
}

/// `total += part`.
#[simd]
pub(super) fn accumulate<S: Simd>(_simd: S, total: &mut [f32], part: &[f32]) {
    for (total, part) in total.iter_mut().zip(part) {
        *total += part;
    }
}
