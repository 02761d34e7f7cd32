//! Option prices and implied vols. Times are in years, and rates are continuously compounded.

pub mod american;
pub mod batch;
pub mod black;
pub mod heston;
mod lattice;

pub use lattice::Lattice;

/// A steeper slope of total variance in log-moneyness would be an arbitrage (Lee, 2004).
pub const STEEPEST_WING: f64 = 2.0;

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

/// Pairs of an ex-date, in years on some clock, and an amount.
#[derive(Clone, Copy)]
pub struct Schedule<'a>(pub &'a [(f64, f64)]);

impl Schedule<'_> {
    /// The dividends that go ex after `today` and within `years` of it, in order and timed from it.
    pub fn within(self, today: f64, years: f64) -> Vec<Dividend> {
        // The rounding of two large times must not move a dividend past an expiry on the same day.
        let timed = self.0.iter().map(|&(time, amount)| Dividend { time: time - today - 1e-9, amount });
        let mut dividends: Vec<_> = timed.filter(|dividend| dividend.time > 0.0 && dividend.time <= years).collect();
        dividends.sort_by(|a, b| a.time.total_cmp(&b.time));
        dividends
    }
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

/// Why a price has no implied vol.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoVol {
    BelowIntrinsic,
    AboveMaximum,
    Undetermined,
}
