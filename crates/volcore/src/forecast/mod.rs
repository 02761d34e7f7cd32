//! What a network reads of earlier days: their smiles and term structures, carried to a later day.
//!
//! The unit of work is one expiry on one day, whose results never depend on what else is asked for with it. Its
//! strikes run in the lanes of vectors. NaN stands for what is unknown.
//! Moments are in minutes, and session time is in years.

/// Declares a set of a network's inputs, which are stored under their fields' names. Each is a number, or a vector.
macro_rules! inputs {
    ($(#[$about:meta])* $set:ident { $($(#[$meaning:meta])* $name:ident,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug)]
        pub struct $set<T = f32> {
            $($(#[$meaning])* pub $name: T,)*
        }

        impl $set {
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];
            pub const UNKNOWN: Self = Self::filled(f32::NAN);
        }

        impl<T: Copy> $set<T> {
            #[inline(always)]
            pub const fn filled(value: T) -> Self {
                Self { $($name: value),* }
            }

            #[inline(always)]
            pub fn values(&self) -> [T; <$set>::NAMES.len()] {
                [$(self.$name),*]
            }
        }
    };
}

pub mod anchor;
pub mod chains;
pub mod contracts;
pub mod days;
pub mod inputs;
mod rolled;
pub mod smiles;
pub mod smoothing;
mod tails;
pub mod yesterday;

use crate::parallel;
use crate::simd::{MAX_LANES, load, math::ln};
use fearless_simd::prelude::*;
use std::ops::Range;

/// The rows that are worth a thread's while.
const ROWS_IN_A_SHARE: usize = 4096;

/// Strikes, in a run for each expiry.
pub struct Strikes<'a> {
    /// Where each expiry's strikes start, and where the last one's end.
    pub starts: &'a [u32],
    pub strikes: &'a [f64],
    /// The spot of each expiry's day.
    pub spots: &'a [f64],
}

impl Strikes<'_> {
    /// Whether every expiry has a spot and a strike, and every strike an expiry.
    pub fn is_sound(&self) -> bool {
        self.starts.len() == self.spots.len() + 1
            && self.starts.is_sorted_by(|start, end| start < end)
            && (self.starts[0], self.starts[self.spots.len()] as usize) == (0, self.strikes.len())
    }

    /// The log of each of some of an expiry's strikes over the spot.
    pub fn moneyness(&self, expiry: usize, rows: Range<usize>) -> impl Iterator<Item = f32> {
        let spot = self.spots[expiry];
        self.strikes[rows].iter().map(move |strike| ((strike / spot) as f32).ln())
    }
}

/// The rows in runs that fill a vector.
fn in_lanes<S: Simd>(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(S::f32s::LEN).map(move |first| first..rows.end.min(first + S::f32s::LEN))
}

/// A vector of at least one value, in which the last fills the lanes that are left.
#[inline(always)]
fn vector_of<S: Simd>(simd: S, mut values: impl Iterator<Item = f32>) -> S::f32s {
    let (mut lanes, mut last) = ([0.0; MAX_LANES], f32::NAN);
    for lane in &mut lanes[..S::f32s::LEN] {
        last = values.next().unwrap_or(last);
        *lane = last;
    }
    load(simd, &lanes, 0)
}

/// The rows of one run.
fn rows_of(starts: &[u32], expiry: usize) -> Range<usize> {
    starts[expiry] as usize..starts[expiry + 1] as usize
}

/// Calls `job` on several threads, with runs of expiries and their part of `out`, which has `width` values a row.
fn in_shares<T: Send, R: Send>(
    starts: &[u32],
    (mut out, width): (&mut [T], usize),
    threads: usize,
    job: impl Fn(Range<usize>, &mut [T]) -> R + Sync,
) -> Vec<R> {
    let (mut shares, mut first) = (vec![], 0);
    for end in 1..starts.len() {
        let rows = (starts[end] - starts[first]) as usize;
        if rows >= ROWS_IN_A_SHARE || end + 1 == starts.len() {
            let (own, rest) = out.split_at_mut(rows * width);
            shares.push((first..end, own));
            (out, first) = (rest, end);
        }
    }
    parallel::map(threads, shares.into_iter(), |(expiries, own)| job(expiries, own))
}

/// A value with its tails drawn in, so that an outlier stays of order one.
fn tamed(value: f32) -> f32 {
    value / (1.0 + 0.7 * value.abs()).sqrt()
}

/// `tamed` in each lane.
#[inline(always)]
fn tamed_lanes<S: Simd>(values: S::f32s) -> S::f32s {
    values / (values.abs() * 0.7 + 1.0).sqrt()
}

/// The inverse hyperbolic sine, to an absolute error of 1e-7.
#[inline(always)]
fn asinh<S: Simd>(values: S::f32s) -> S::f32s {
    ln::<S>(values.abs() + (values * values + 1.0).sqrt()).copysign(values)
}

/// The mean of the values that are known.
fn mean(values: impl Iterator<Item = f32>) -> f32 {
    let known = values.filter(|value| !value.is_nan());
    let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}
