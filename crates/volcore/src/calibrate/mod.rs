//! Fits to one day's vols. `k` is ln(strike / forward).

pub mod arbitrage;
mod envelope;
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

impl<'a> Smile<'a> {
    /// Cuts columns of one length at each new `tau`.
    pub fn each(taus: &[f64], [ks, vols, noise]: [&'a [f64]; 3]) -> Option<Vec<Self>> {
        let positive = |values: &[f64]| values.iter().all(|&value| value > 0.0);
        let is_sound = [taus, ks, vols, noise].into_iter().flatten().all(|value| value.is_finite())
            && positive(taus)
            && positive(noise)
            && positive(vols)
            && taus.iter().zip(ks).is_sorted();
        let mut end = 0;
        let smile = |run: &[f64]| {
            let rows = end..end + run.len();
            end = rows.end;
            Self { tau: run[0], ks: &ks[rows.clone()], vols: &vols[rows.clone()], noise: &noise[rows] }
        };
        is_sound.then(|| taus.chunk_by(|a, b| a == b).map(smile).collect())
    }

    fn vol_at_the_money(&self) -> f64 {
        self.vols[self.ks.partition_point(|&k| k < 0.0).min(self.ks.len() - 1)]
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it needs at least {needed} quotes, and has {given}")]
    TooFewQuotes { needed: usize, given: usize },
    #[error("no quote has both a bid and an ask")]
    NoTwoSidedQuote,
    #[error("the quotes are not finite, positive and in order")]
    UnsoundQuotes,
    #[error("the search did not converge")]
    NoConvergence,
}
