//! From a day's quoted prices to its forwards, dividends and implied vols.

mod curve;
mod parity;
mod rate;
mod robust;
mod step;

use crate::pricing::american::{EarlyExercise, Implied, steps_for_vols};
use crate::pricing::{Carry, Contract, Dividend, NoVol, black};
use crate::simd::Level;

/// One expiry's quotes, in order of strike. Prices that cannot be used are NaN.
#[derive(Clone, Copy)]
pub struct Slice<'a> {
    pub tau: f64,
    /// NaN if it is to be implied from the quotes.
    pub rate: f64,
    pub strikes: &'a [f64],
    pub is_call: &'a [bool],
    pub bids: &'a [f64],
    pub asks: &'a [f64],
    /// The quotes whose vols are asked for. All of them count toward the forward.
    pub wanted: &'a [bool],
}

impl Slice<'_> {
    fn contract(&self, index: usize) -> Contract {
        Contract { strike: self.strikes[index], is_call: self.is_call[index] }
    }

    fn mid(&self, index: usize) -> f64 {
        0.5 * (self.bids[index] + self.asks[index])
    }
}

pub struct Day<'a> {
    pub spot: f64,
    pub slices: Vec<Slice<'a>>,
    /// The dividends known to come, in order. Those after the last are implied from the forwards.
    pub dividends: Vec<Dividend>,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub american: bool,
    /// Without vols the forwards are found on a coarser lattice, several times faster.
    pub vols: bool,
    /// Skip the vols of quotes that are in the money against the forward.
    pub out_of_the_money_only: bool,
    pub level: Level,
}

/// Where a forward came from. The numbers are what Python receives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Parity = 0,
    Neighbours = 1,
    Spot = 2,
}

#[derive(Clone, Debug)]
pub struct Forward {
    pub carry: Carry,
    pub source: Source,
}

/// The vols of a quote's bid, mid and ask. A side outside the no-arbitrage bounds is NaN.
pub type Band = Result<[f64; 3], NoVol>;

/// The forward of each slice.
pub fn forwards(day: &Day, settings: Settings) -> Vec<Forward> {
    let pairs: Vec<_> = day.slices.iter().map(parity::pairs).collect();
    let mut rates: Vec<_> = day.slices.iter().map(|slice| slice.rate).collect();
    if rates.iter().any(|rate| rate.is_nan()) {
        rates.fill(rate::implied(day, &pairs, settings));
    }
    curve::build(day, &pairs, &rates, settings)
}

/// The vols of the slice's wanted quotes, each with its index. Of skipped quotes, only impossible prices are reported.
pub fn vols(slice: &Slice, carry: &Carry, settings: Settings) -> Vec<(usize, Band)> {
    let outside = |contract: Contract| contract.is_call == (contract.strike >= carry.expiry.forward);
    let wanted = (0..slice.strikes.len()).filter(|&index| slice.wanted[index]);
    let (indices, skipped): (Vec<_>, Vec<_>) =
        wanted.partition(|&index| outside(slice.contract(index)) || !settings.out_of_the_money_only);
    let quotes: Vec<_> = indices.iter().map(|&index| (slice.contract(index), slice.mid(index))).collect();
    let mids = if settings.american && !quotes.is_empty() {
        EarlyExercise::new(carry, steps_for_vols(&carry.expiry), settings.level).implied_vols(carry, &quotes)
    } else {
        let european = |&(contract, mid)| black::implied_vol(&carry.expiry, contract, mid).map(Implied::european);
        quotes.iter().map(european).collect()
    };
    let band = |index: usize, mid: Implied| {
        if slice.bids[index] == slice.asks[index] {
            return [mid.vol; 3];
        }
        let side = |price| mid.vol_at(carry, slice.contract(index), price).unwrap_or(f64::NAN);
        [side(slice.bids[index]), mid.vol, side(slice.asks[index])]
    };
    let growth = 1.0 / carry.expiry.discount();
    let impossible = |index: usize| {
        let reason = black::check_bounds(&carry.expiry, slice.contract(index), slice.mid(index) * growth).err()?;
        Some((index, Err(reason)))
    };
    let solved = indices.into_iter().zip(mids).map(|(index, mid)| (index, mid.map(|mid| band(index, mid))));
    solved.chain(skipped.into_iter().filter_map(impossible)).collect()
}
