//! How far out of the money a contract is, and how near its price is to the ticks, where quotes stick and vols climb.

use super::inputs::TailInputs;
use super::tamed_lanes;
use crate::pricing::smile::time_value;
use crate::simd::math::{exp, ln};
use crate::simd::{MAX_LANES, double};
use fearless_simd::prelude::*;
use std::f32::consts::TAU;

/// The standard deviations from the spot around which the tails begin.
const TAIL: f32 = 1.7;

/// The inputs at logs `x` of strike over spot, where the standard deviation to expiry is `deviation`.
#[inline(always)]
pub(super) fn tail_inputs<S: Simd>(x: S::f32s, deviation: S::f32s, spot_in_cents: f32) -> TailInputs<S::f32s> {
    let (distance, zero) = (x.abs() / deviation, S::f32s::splat(x.token(), 0.0));
    let log_price = log_time_value::<S>(x, deviation) + (spot_in_cents / 100.0).ln();
    let log_reach = ln::<S>(x.abs() * (spot_in_cents / TAU.sqrt())) + x * 0.5;
    TailInputs {
        cheapness: log_price.max(0.007_f32.ln()).min(3.0_f32.ln()) / 1.5,
        low_price: (log_price.max(-8.0).min(0.0) + 1.0) * 0.5,
        cent_lift: lift::<S>(distance, log_reach, 1.0),
        tick_lift: lift::<S>(distance, log_reach, 5.0),
        quarter_lift: lift::<S>(distance, log_reach, 25.0),
        deviations: (distance - 1.3) / 0.8,
        in_the_tail: (exp((distance - TAIL) / -0.3) + 1.0).recip() * 2.0,
        side: (zero + 0.5).copysign(x),
    }
}

/// A rounded hinge in how far the standard deviation at which an option is worth so many cents lies above its own.
///
/// With `z` the `distance` in deviations, a far option is worth about `spot |x| exp(x / 2) density(z) / (z (z² + 3))`.
/// `log_reach` is the log of the factors without `z`, in cents.
#[inline(always)]
fn lift<S: Simd>(distance: S::f32s, log_reach: S::f32s, cents: f32) -> S::f32s {
    // From one to four, the `z` of a price is a straight line in this root.
    let root = (log_reach + (2.0 - cents.ln())).max(0.0).sqrt();
    let excess = distance / (root * 1.655 - 2.262).max(0.5) - 0.88;
    tamed_lanes::<S>(((excess * excess + 0.005).sqrt() + excess) / 0.14)
}

/// The log of Black's time value over the spot. It is a small difference of two tails, so it takes double precision.
#[inline(always)]
fn log_time_value<S: Simd>(x: S::f32s, deviation: S::f32s) -> S::f32s {
    let (simd, mut values) = (x.token(), [0.0; MAX_LANES]);
    for start in (0..S::f32s::LEN).step_by(S::f64s::LEN) {
        let distance = S::f64s::from_fn(simd, |lane| x[start + lane].abs().into());
        let deviation = S::f64s::from_fn(simd, |lane| deviation[start + lane].into());
        let [value, ..] = time_value::<S>(distance, double::exp::<S>(distance * -0.5), deviation);
        for lane in 0..S::f64s::LEN {
            values[start + lane] = value[lane] as f32;
        }
    }
    ln::<S>(S::f32s::from_slice(simd, &values[..S::f32s::LEN])) + x * 0.5
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pricing::black;
    use fearless_simd::dispatch;

    fn check<S: Simd>(simd: S) {
        for (x, spot) in [(-0.9, 140_000.0), (-0.1, 45_000.0), (0.08, 140_000.0), (-0.3, 5_000.0)] {
            let deviation = black::deviation(x, 5.0 / spot).unwrap() as f32;
            let at = |factor: f32| {
                let [x, deviation] = [x as f32, factor * deviation].map(|value| S::f32s::splat(simd, value));
                tail_inputs::<S>(x, deviation, spot as f32)
            };
            assert!((at(1.0).cheapness[0] - 0.05_f32.ln() / 1.5).abs() < 1e-5);
            assert!((at(1.0).tick_lift[0] - 1.19).abs() < 0.15, "{x}: {}", at(1.0).tick_lift[0]);
            assert!(at(0.8).tick_lift[0] > 2.0 && at(2.0).tick_lift[0] < 0.06);
            assert!(at(1.0).cent_lift[0] < at(1.0).tick_lift[0] && at(1.0).tick_lift[0] < at(1.0).quarter_lift[0]);
        }
    }

    #[test]
    fn an_option_worth_five_cents_has_the_same_inputs_anywhere() {
        for (_, level) in crate::simd::levels() {
            dispatch!(level, simd => check(simd));
        }
    }
}
