//! Activations. Each derivative comes from the stored output, so inputs need not be kept.

use crate::simd::math;
use fearless_simd::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Relu,
    Tanh,
    Softplus,
}

/// An activation as a type, so that the kernels are compiled with it inside.
pub(super) trait Unit {
    /// Whether `apply` is a long chain of steps that wait on each other.
    const IS_SLOW: bool = false;
    fn apply<S: Simd>(input: S::f32s) -> S::f32s;
    /// The same to the precision of bfloat16, where that is quicker.
    #[inline(always)]
    fn apply_roughly<S: Simd>(input: S::f32s) -> S::f32s {
        Self::apply::<S>(input)
    }
    /// `error` times the derivative at the input that gave `output`.
    fn chain<S: Simd>(output: S::f32s, error: S::f32s) -> S::f32s;
}

pub(super) struct Linear;
pub(super) struct Relu;
pub(super) struct Tanh;
pub(super) struct Softplus;

impl Unit for Linear {
    #[inline(always)]
    fn apply<S: Simd>(input: S::f32s) -> S::f32s {
        input
    }
    #[inline(always)]
    fn chain<S: Simd>(_: S::f32s, error: S::f32s) -> S::f32s {
        error
    }
}

impl Unit for Relu {
    #[inline(always)]
    fn apply<S: Simd>(input: S::f32s) -> S::f32s {
        input.max(0.0)
    }
    #[inline(always)]
    fn chain<S: Simd>(output: S::f32s, error: S::f32s) -> S::f32s {
        output.simd_gt(0.0).select(error, S::f32s::splat(output.token(), 0.0))
    }
}

impl Unit for Tanh {
    const IS_SLOW: bool = true;
    #[inline(always)]
    fn apply<S: Simd>(input: S::f32s) -> S::f32s {
        math::tanh::<S>(input)
    }
    #[inline(always)]
    fn apply_roughly<S: Simd>(input: S::f32s) -> S::f32s {
        math::rough_tanh::<S>(input)
    }
    #[inline(always)]
    fn chain<S: Simd>(output: S::f32s, error: S::f32s) -> S::f32s {
        (-output).mul_add(output, 1.0) * error
    }
}

impl Unit for Softplus {
    const IS_SLOW: bool = true;
    #[inline(always)]
    fn apply<S: Simd>(input: S::f32s) -> S::f32s {
        math::softplus::<S>(input)
    }
    #[inline(always)]
    fn chain<S: Simd>(output: S::f32s, error: S::f32s) -> S::f32s {
        -math::exp_m1::<S>(-output) * error
    }
}

/// Evaluates `$body` with `$unit` naming the type of `$activation`.
macro_rules! with_unit {
    ($activation:expr, $unit:ident => $body:expr) => {{
        use $crate::nn::activation::{Activation, Relu, Softplus, Tanh};
        match $activation {
            Activation::Relu => {
                type $unit = Relu;
                $body
            }
            Activation::Tanh => {
                type $unit = Tanh;
                $body
            }
            Activation::Softplus => {
                type $unit = Softplus;
                $body
            }
        }
    }};
}
pub(super) use with_unit;
