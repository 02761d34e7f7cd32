//! Black's formula, and its inverse by Jaeckel's "Let's be rational" (2015).
//!
//! The `implied-vol` crate takes a shorter way (FlashIV) for some low prices, to the same precision.

use super::{Contract, Expiry, NoVol};
use implied_vol::{DefaultSpecialFn, ImpliedBlackVolatility, PriceBlackScholes};

/// The discounted price, or NaN for inputs out of range.
pub fn price(expiry: &Expiry, contract: Contract, vol: f64) -> f64 {
    let option = PriceBlackScholes::builder().forward(expiry.forward).strike(contract.strike).expiry(expiry.tau);
    let option = option.volatility(vol).is_call(contract.is_call).build();
    option.map_or(f64::NAN, |option| expiry.discount() * option.calculate::<DefaultSpecialFn>())
}

/// Whether an undiscounted price lies strictly between those of zero and of infinite vol.
pub fn check_bounds(expiry: &Expiry, contract: Contract, undiscounted: f64) -> Result<(), NoVol> {
    if undiscounted <= contract.payoff(expiry.forward) {
        return Err(NoVol::BelowIntrinsic);
    }
    if undiscounted >= if contract.is_call { expiry.forward } else { contract.strike } {
        return Err(NoVol::AboveMaximum);
    }
    Ok(())
}

pub fn implied_vol(expiry: &Expiry, contract: Contract, price: f64) -> Result<f64, NoVol> {
    let undiscounted = price / expiry.discount();
    check_bounds(expiry, contract, undiscounted)?;
    let option = ImpliedBlackVolatility::builder().forward(expiry.forward).strike(contract.strike).expiry(expiry.tau);
    let option = option.option_price(undiscounted).is_call(contract.is_call).build();
    let vol = option.and_then(|option| option.calculate::<DefaultSpecialFn>());
    vol.filter(|vol| vol.is_finite()).ok_or(NoVol::Undetermined)
}

/// On a forward of one, and with `k = ln(strike)`: the undiscounted price of the option that is out of the money.
pub fn time_value(k: f64, deviation: f64) -> f64 {
    price(&UNIT, out_of_the_money(k), deviation)
}

/// The inverse of `time_value`.
pub fn deviation(k: f64, time_value: f64) -> Result<f64, NoVol> {
    implied_vol(&UNIT, out_of_the_money(k), time_value)
}

/// The slope of `time_value` in the deviation.
pub fn time_value_slope(k: f64, deviation: f64) -> f64 {
    let upper = 0.5 * deviation - k / deviation;
    (-0.5 * upper * upper).exp() / std::f64::consts::TAU.sqrt()
}

const UNIT: Expiry = Expiry { tau: 1.0, rate: 0.0, forward: 1.0 };

fn out_of_the_money(k: f64) -> Contract {
    Contract { strike: k.exp(), is_call: k >= 0.0 }
}
