//! Option prices and implied vols. Times are in years, and rates are continuously compounded.

pub mod american;
pub mod black;
pub mod heston;
mod lattice;

pub use lattice::Lattice;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contract {
    pub strike: f64,
    pub is_call: bool,
}

impl Contract {
    pub fn sign(self) -> f64 {
        if self.is_call { 1.0 } else { -1.0 }
    }

    pub fn payoff(self, underlying: f64) -> f64 {
        (self.sign() * (underlying - self.strike)).max(0.0)
    }
}

/// What a European price needs to know about an expiry.
#[derive(Clone, Copy, Debug)]
pub struct Expiry {
    pub tau: f64,
    pub rate: f64,
    pub forward: f64,
}

impl Expiry {
    pub fn discount(&self) -> f64 {
        (-self.rate * self.tau).exp()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dividend {
    pub time: f64,
    pub amount: f64,
}

pub fn present_value(dividends: &[Dividend], rate: f64) -> f64 {
    dividends.iter().map(|dividend| dividend.amount * (-rate * dividend.time).exp()).sum()
}

/// The underlying's way to an expiry in the escrowed model: the spot, less the present value of
/// the dividends on the way, is lognormal and grows to the forward at a steady rate.
#[derive(Clone, Debug)]
pub struct Carry {
    pub expiry: Expiry,
    pub spot: f64,
    /// In order of time, and none after the expiry.
    pub dividends: Vec<Dividend>,
}

impl Carry {
    pub fn escrowed_spot(&self) -> f64 {
        self.spot - present_value(&self.dividends, self.expiry.rate)
    }

    /// The continuous yield that the forward implies on top of the dividends.
    pub fn residual_yield(&self) -> f64 {
        self.expiry.rate - (self.expiry.forward / self.escrowed_spot()).ln() / self.expiry.tau
    }
}

/// Why a price has no implied vol. The numbers are what Python receives, with 0 for success.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoVol {
    BelowIntrinsic = 1,
    AboveMaximum = 2,
    Undetermined = 3,
}
