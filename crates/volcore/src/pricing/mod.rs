//! Option prices and implied vols. Times are in years, and rates are continuously compounded.

pub mod american;
pub mod american_vols;
pub mod batch;
pub mod black;
pub mod cboe;
pub mod heston;
mod lattice;
pub mod smile;
mod stopping;

pub use lattice::Lattice;
pub use stopping::Slopes;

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

/// The underlying's way to an expiry in the escrowed model: the spot, less the present value of the dividends on the
/// way, is lognormal and grows to the forward at the rate less a steady yield. The whole share earns that yield, so the
/// dividends are discounted at the same net rate, as in QuantLib.
#[derive(Clone, Debug)]
pub struct Carry {
    pub expiry: Expiry,
    pub spot: f64,
    /// In order of time, and none after the expiry.
    pub dividends: Vec<Dividend>,
    /// The continuous yield that the forward holds on top of the dividends.
    pub borrow: f64,
}

impl Carry {
    pub fn with_borrow(tau: f64, rate: f64, spot: f64, dividends: Vec<Dividend>, borrow: f64) -> Self {
        let forward = (spot - present_value(&dividends, rate - borrow)) * ((rate - borrow) * tau).exp();
        Self { expiry: Expiry { tau, rate, forward }, spot, dividends, borrow }
    }

    /// Finds the borrow by Newton's method, on the logarithm of what the forward and the dividends are worth today.
    pub fn to_forward(expiry: Expiry, spot: f64, dividends: Vec<Dividend>) -> Self {
        let mut growth = (expiry.forward / spot).ln() / expiry.tau;
        for _ in 0..if dividends.is_empty() { 0 } else { 50 } {
            let (mut worth, mut duration) = (0.0, 0.0);
            for payment in dividends.iter().chain([&Dividend { time: expiry.tau, amount: expiry.forward }]) {
                let present = payment.amount * (-growth * payment.time).exp();
                (worth, duration) = (worth + present, duration + present * payment.time);
            }
            let step = (worth / spot).ln() * worth / duration;
            growth += step;
            if (step * expiry.tau).abs() < 1e-7 {
                break;
            }
        }
        Self { expiry, spot, dividends, borrow: expiry.rate - growth }
    }

    /// A future costs nothing to hold, and exercise delivers the future itself.
    pub fn of_future(expiry: Expiry) -> Self {
        Self { expiry, spot: expiry.forward, dividends: Vec::new(), borrow: expiry.rate }
    }

    /// The rate less the borrow.
    pub fn growth(&self) -> f64 {
        self.expiry.rate - self.borrow
    }

    pub fn escrowed_spot(&self) -> f64 {
        self.expiry.forward * (-self.growth() * self.expiry.tau).exp()
    }
}

/// Why a price has no implied vol.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoVol {
    BelowIntrinsic,
    AboveMaximum,
    Undetermined,
}
