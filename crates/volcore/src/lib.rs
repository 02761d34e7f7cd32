//! The numerical core of volcli. It loops over numbers and does no I/O.

pub mod calibrate;
pub mod chain;
pub mod decimals;
pub mod forecast;
pub mod nn;
pub mod parallel;
pub mod pricing;
mod robust;
pub mod simd;

#[cfg(feature = "python")]
mod python;
