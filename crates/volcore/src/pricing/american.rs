//! American prices and vols: Black's formula plus the lattice's early-exercise premium.

use super::{Carry, Contract, Expiry, Lattice, NoVol, black};
use crate::simd::Level;

/// Interest, as a fraction of the strike, too small to move a vol by 0.001 points.
const NEGLIGIBLE_GAIN: f64 = 2e-5;
const VOL_TOLERANCE: f64 = 2e-5;
const MOST_ITERATIONS: usize = 30;
/// Where the search starts for a price beyond any European one.
const HIGHEST_VOL: f64 = 10.0;

/// Lattice steps that keep an implied vol within about 0.01 points. The premium grows with the interest to expiry.
pub fn steps_for_vols(expiry: &Expiry) -> usize {
    2 * (32.0 + 1500.0 * (expiry.rate * expiry.tau).abs()).min(200.0) as usize
}

/// Early exercise for one expiry and one schedule of ex-dates.
///
/// A lattice lets the holder exercise only at its steps, which undervalues the right in proportion
/// to their length, so two lattices are extrapolated (Richardson).
pub struct EarlyExercise {
    fine: Lattice,
    coarse: Lattice,
}

#[derive(Clone, Copy, Default)]
pub struct Premium {
    pub money: f64,
    /// Of the European price.
    fraction: f64,
    /// Whether to exercise today.
    is_due: bool,
}

/// An American vol, and what it takes to turn nearby prices, such as the bid and ask, into vols too.
#[derive(Clone, Copy, Debug)]
pub struct Implied {
    pub vol: f64,
    /// The American price over the European one.
    markup: f64,
    /// How much further the vol moves than it would if the markup stayed put.
    feedback: f64,
}

impl Implied {
    pub fn european(vol: f64) -> Self {
        Self { vol, markup: 1.0, feedback: 1.0 }
    }

    pub fn vol_at(&self, carry: &Carry, contract: Contract, price: f64) -> Result<f64, NoVol> {
        let plain = black::implied_vol(&carry.expiry, contract, price / self.markup)?;
        Ok((self.vol + self.feedback * (plain - self.vol)).max(0.0))
    }
}

impl EarlyExercise {
    pub fn new(carry: &Carry, steps: usize, level: Level) -> Self {
        Self { fine: Lattice::new(carry, steps, level), coarse: Lattice::new(carry, steps / 2, level) }
    }

    /// Each contract's premium at its own vol.
    pub fn premiums(&self, carry: &Carry, options: &[(Contract, f64)]) -> Vec<Premium> {
        let (fine, coarse) = (self.fine.values(carry, options), self.coarse.values(carry, options));
        let discount = carry.expiry.discount();
        let premium = |index: usize| {
            let is_due = fine[index].is_due && coarse[index].is_due;
            let [fine, coarse] =
                [fine[index], coarse[index]].map(|value| (value.american - value.european, value.european.max(1e-30)));
            let money = ((2.0 * fine.0 - coarse.0) * discount * options[index].0.strike).max(0.0);
            Premium { money, fraction: (2.0 * fine.0 / fine.1 - coarse.0 / coarse.1).max(0.0), is_due }
        };
        (0..options.len()).map(premium).collect()
    }

    pub fn prices(&self, carry: &Carry, options: &[(Contract, f64)]) -> Vec<f64> {
        let matters = can_pay_for(carry);
        let early: Vec<_> = options.iter().copied().filter(|&(contract, _)| matters(contract)).collect();
        let mut premiums = self.premiums(carry, &early).into_iter();
        let price = |&(contract, vol): &(Contract, f64)| {
            let (european, payoff) = (black::price(&carry.expiry, contract, vol), contract.payoff(carry.spot));
            let premium = matters(contract).then(|| premiums.next()).flatten().unwrap_or_default();
            let held = european + premium.money.min(ceiling(carry, contract) - european).max(0.0);
            // A trace of the lattice's error above the payoff would pass for time value, and give a vol.
            if held < payoff || (premium.is_due && held.is_finite()) { payoff } else { held }
        };
        options.iter().map(price).collect()
    }

    /// The vol of each price. The markup changes slowly with the vol, so dividing it out and inverting
    /// Black's formula is nearly a solution already, and secant steps finish it.
    pub fn implied_vols(&self, carry: &Carry, quotes: &[(Contract, f64)]) -> Vec<Result<Implied, NoVol>> {
        let matters = can_pay_for(carry);
        let start = |&(contract, price): &(Contract, f64)| {
            if price <= contract.payoff(carry.spot) {
                return Err(NoVol::BelowIntrinsic);
            }
            match black::implied_vol(&carry.expiry, contract, price) {
                Err(NoVol::AboveMaximum) if price < ceiling(carry, contract) && matters(contract) => Ok(HIGHEST_VOL),
                vol => vol,
            }
            .map(Implied::european)
        };
        let mut results: Vec<_> = quotes.iter().map(start).collect();
        let search = |(index, result): (usize, &Result<Implied, NoVol>)| {
            let vol = result.ok().filter(|_| matters(quotes[index].0))?.vol;
            Some(Search { index, vol, bracket: (0.0, vol), last: None })
        };
        let mut open: Vec<_> = results.iter().enumerate().filter_map(search).collect();
        for _ in 0..MOST_ITERATIONS {
            if open.is_empty() {
                break;
            }
            let options: Vec<_> = open.iter().map(|search| (quotes[search.index].0, search.vol)).collect();
            let mut premiums = self.premiums(carry, &options).into_iter();
            open.retain_mut(|search| {
                let markup = 1.0 + premiums.next().map_or(0.0, |premium| premium.fraction);
                let (contract, price) = quotes[search.index];
                let plain = black::implied_vol(&carry.expiry, contract, price / markup)
                    .unwrap_or_else(|reason| if reason == NoVol::AboveMaximum { 2.0 * HIGHEST_VOL } else { 0.0 });
                let feedback = search.advance(plain);
                results[search.index] =
                    feedback.map(|feedback| Implied { vol: search.vol, markup, feedback }).ok_or(NoVol::Undetermined);
                feedback.is_none()
            });
        }
        results
    }
}

/// The most that exercise could ever pay.
fn ceiling(carry: &Carry, contract: Contract) -> f64 {
    if contract.is_call { carry.spot } else { contract.strike }
}

/// Whether exercising early could be worth enough to move a vol.
pub fn can_pay(carry: &Carry, is_call: bool) -> bool {
    let (rate, leak) = (carry.expiry.rate, carry.residual_yield());
    let (received, given_up) = if is_call { (leak, rate) } else { (rate, leak) };
    let gain = (received.max(0.0) - given_up.min(0.0)) * carry.expiry.tau;
    gain > NEGLIGIBLE_GAIN || (is_call && !carry.dividends.is_empty())
}

/// `can_pay`, worked out once for each right.
fn can_pay_for(carry: &Carry) -> impl Fn(Contract) -> bool {
    let by_right = [false, true].map(|is_call| can_pay(carry, is_call));
    move |contract| by_right[usize::from(contract.is_call)]
}

/// A safeguarded secant search for the vol that is its own image.
struct Search {
    index: usize,
    vol: f64,
    bracket: (f64, f64),
    /// The vol tried before this one, and how far its image lay from it.
    last: Option<(f64, f64)>,
}

impl Search {
    /// Moves on, given the image of the current vol. Returns the feedback once it has converged.
    fn advance(&mut self, image: f64) -> Option<f64> {
        let (vol, gap) = (self.vol, image - self.vol);
        *(if gap > 0.0 { &mut self.bracket.0 } else { &mut self.bracket.1 }) = vol;
        let feedback = self.last.map_or(1.0, |(last_vol, last_gap)| (last_vol - vol) / (gap - last_gap));
        let next = vol + feedback * gap;
        let inside = (self.bracket.0..=self.bracket.1).contains(&next) && next > 0.0;
        // A secant step's own error is far below its length.
        let tolerance = if self.last.is_some() { 10.0 * VOL_TOLERANCE } else { VOL_TOLERANCE };
        self.last = Some((vol, gap));
        self.vol = if inside { next } else { 0.5 * (self.bracket.0 + self.bracket.1) };
        ((self.vol - vol).abs() < tolerance && gap.abs() < tolerance).then_some(if inside {
            feedback.clamp(0.2, 5.0)
        } else {
            1.0
        })
    }
}
