//! Dense networks with one linear output: training and prediction on one set of kernels.
//!
//! Vectors run across samples, not across units, so no width is padded and a 4x4 network fills
//! its registers as well as a 128x128 one. A tile of samples goes through every layer, forward and
//! back, while it sits in cache.

mod activation;
mod adam;
mod dense;
mod matrix;
mod order;
mod pass;
mod precision;
mod predict;
mod samples;
mod sensitivity;
mod shape;
mod soap;
mod tile;
mod train;
mod worker;

#[cfg(test)]
mod tests;

pub use activation::Activation;
pub use predict::predict;
pub use samples::Samples;
pub use sensitivity::sensitivities;
pub use shape::Shape;
pub use train::{Epoch, Optimiser, Settings, train};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("row {row} holds a value that is not finite")]
    NotFinite { row: usize },
    #[error("there is not enough memory for the samples")]
    OutOfMemory,
    #[error("training diverged in epoch {epoch}")]
    Diverged { epoch: usize },
    #[error("training was cancelled")]
    Cancelled,
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), Error> {
    holds.then_some(()).ok_or(Error::Invalid(otherwise))
}
