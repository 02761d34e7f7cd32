//! American prices: Black's formula plus the lattice's early-exercise premium.

use super::lattice::Values;
use super::{Carry, Contract, Lattice, Slopes, black};
use crate::simd::Level;

/// Interest, as a fraction of the strike, too small to move a vol by 0.001 points.
const NEGLIGIBLE_GAIN: f64 = 2e-5;

/// Early exercise for one expiry and one schedule of ex-dates.
///
/// A lattice lets the holder exercise only at its steps, which undervalues the right in proportion
/// to their length, so two lattices are extrapolated (Richardson).
pub struct EarlyExercise {
    fine: Lattice,
    coarse: Lattice,
    pub(super) level: Level,
}

#[derive(Clone, Copy, Default)]
pub struct Premium {
    money: f64,
    /// Whether to exercise today.
    is_due: bool,
}

impl Premium {
    /// The American price, given the European one.
    pub fn added_to(&self, european: f64, carry: &Carry, contract: Contract) -> f64 {
        let payoff = contract.payoff(carry.spot);
        let held = european + self.money.min(ceiling(carry, contract) - european).max(0.0);
        // A trace of the lattice's error above the payoff would pass for time value, and give a vol.
        if held < payoff || (self.is_due && held.is_finite()) { payoff } else { held }
    }
}

impl EarlyExercise {
    pub fn new(carry: &Carry, steps: usize, level: Level) -> Self {
        Self { fine: Lattice::new(carry, steps, level), coarse: Lattice::new(carry, steps / 2, level), level }
    }

    /// Each contract's premium at its own vol.
    pub fn premiums(&self, carry: &Carry, options: &[(Contract, f64)]) -> Vec<Premium> {
        self.extrapolate(carry, options, &self.fine.values(carry, options))
    }

    /// The premiums, and the slopes of the American prices.
    pub fn premiums_and_slopes(&self, carry: &Carry, options: &[(Contract, f64)]) -> (Vec<Premium>, Slopes) {
        let (fine, stops) = self.fine.values_and_stops(carry, options);
        (self.extrapolate(carry, options, &fine), stops.slopes(carry, options))
    }

    fn extrapolate(&self, carry: &Carry, options: &[(Contract, f64)], fine: &[Values]) -> Vec<Premium> {
        let (coarse, discount) = (self.coarse.values(carry, options), carry.expiry.discount());
        let premium = |index: usize| {
            let is_due = fine[index].is_due && coarse[index].is_due;
            let [fine, coarse] = [fine[index], coarse[index]].map(|value| value.american - value.european);
            Premium { money: ((2.0 * fine - coarse) * discount * options[index].0.strike).max(0.0), is_due }
        };
        (0..options.len()).map(premium).collect()
    }

    pub fn prices(&self, carry: &Carry, options: &[(Contract, f64)]) -> Vec<f64> {
        let european = options.iter().map(|&(contract, vol)| black::price(&carry.expiry, contract, vol));
        self.with_premiums(carry, options, european)
    }

    pub(super) fn with_premiums(
        &self,
        carry: &Carry,
        options: &[(Contract, f64)],
        european: impl Iterator<Item = f64>,
    ) -> Vec<f64> {
        let matters = can_pay_for(carry);
        let early: Vec<_> = options.iter().copied().filter(|&(contract, _)| matters(contract)).collect();
        let mut premiums = self.premiums(carry, &early).into_iter();
        let price = |(&(contract, _), european): (&(Contract, f64), f64)| {
            let premium = matters(contract).then(|| premiums.next()).flatten().unwrap_or_default();
            premium.added_to(european, carry, contract)
        };
        options.iter().zip(european).map(price).collect()
    }
}

/// The most that exercise could ever pay.
pub(super) fn ceiling(carry: &Carry, contract: Contract) -> f64 {
    if contract.is_call { carry.spot } else { contract.strike }
}

/// Whether exercising early could be worth enough to move a vol.
fn can_pay(carry: &Carry, is_call: bool) -> bool {
    let (rate, payout) = (carry.expiry.rate, carry.borrow);
    let (received, given_up) = if is_call { (payout, rate) } else { (rate, payout) };
    let gain = (received.max(0.0) - given_up.min(0.0)) * carry.expiry.tau;
    gain > NEGLIGIBLE_GAIN || (is_call && !carry.dividends.is_empty())
}

/// `can_pay`, worked out once for each right.
pub(super) fn can_pay_for(carry: &Carry) -> impl Fn(Contract) -> bool {
    let by_right = [false, true].map(|is_call| can_pay(carry, is_call));
    move |contract| by_right[usize::from(contract.is_call)]
}

/// What an option is worth without any vol: the most that exercise pays today, around an ex-date, or at the expiry.
pub fn floor(carry: &Carry) -> impl Fn(Contract) -> f64 {
    let (mut exchanges, mut kept) = (vec![(carry.spot, 1.0)], carry.spot);
    for dividend in &carry.dividends {
        let [discount, left] = [carry.expiry.rate, carry.borrow].map(|rate| (-rate * dividend.time).exp());
        exchanges.push((kept * left, discount));
        kept -= dividend.amount * discount / left;
        exchanges.push((kept * left, discount));
    }
    exchanges.push((carry.expiry.forward * carry.expiry.discount(), carry.expiry.discount()));
    move |contract| {
        let gain = |&(share, discount): &(f64, f64)| contract.sign() * (share - discount * contract.strike);
        exchanges.iter().map(gain).fold(0.0, f64::max)
    }
}
