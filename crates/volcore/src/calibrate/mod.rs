//! Fits to one day's vols. `k` is ln(strike / forward).

pub mod factors;
pub mod heston;
mod least_squares;
pub mod mixture;
pub mod smoother;
pub mod svi;

/// One expiry's quotes, in order of `k`.
#[derive(Clone, Copy)]
pub struct Smile<'a> {
    pub tau: f64,
    pub ks: &'a [f64],
    pub vols: &'a [f64],
    /// How far each vol may be from the truth: about half its spread.
    pub noise: &'a [f64],
}

impl Smile<'_> {
    fn vol_at_the_money(&self) -> f64 {
        self.vols[self.ks.partition_point(|&k| k < 0.0).min(self.ks.len() - 1)]
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it needs at least {needed} quotes, and has {given}")]
    TooFewQuotes { needed: usize, given: usize },
    #[error("the search did not converge")]
    NoConvergence,
}
