//! From a day's quoted prices to its forwards, dividends and implied vols.

mod curve;
mod digest;
mod judge;
mod parity;
mod rate;
mod solve;
mod step;

pub use judge::{Filters, Verdict, judge_prices};
pub use solve::solve;
pub use step::SPOT_NOISE_HORIZON;

use crate::pricing::{Carry, Contract, Dividend};
use crate::simd::Level;
use judge::{Judged, judge};

/// One expiry's quotes, in order of strike. Missing values are NaN.
#[derive(Clone, Copy)]
pub struct Slice<'a> {
    pub tau: f64,
    /// NaN if it is to be implied from the quotes.
    pub rate: f64,
    /// Whether it needs a forward, and whether its quotes may be kept too.
    pub live: bool,
    pub wanted: bool,
    pub strikes: &'a [f64],
    pub is_call: &'a [bool],
    /// Both are the mid where only that is known, and empty where there are no prices.
    pub bids: &'a [f64],
    pub asks: &'a [f64],
    /// Empty where vols are to be computed.
    pub vendor_vols: &'a [f64],
}

impl Slice<'_> {
    fn contract(&self, index: usize) -> Contract {
        Contract { strike: self.strikes[index], is_call: self.is_call[index] }
    }

    fn mid(&self, index: usize) -> f64 {
        self.asks.get(index).map_or(f64::NAN, |ask| 0.5 * (self.bids[index] + ask))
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
    /// Without vols to compute, the forwards are found on a coarser lattice, several times faster.
    pub vols: bool,
    /// A grid has one vol a strike, and no side that is in the money.
    pub is_grid: bool,
    pub filters: Filters,
    pub level: Level,
}

/// Where a forward came from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Parity,
    Neighbours,
    Spot,
}

impl Source {
    pub const NAMES: [&str; 3] = ["parity", "neighbours", "spot"];
}

#[derive(Clone, Debug)]
pub struct Forward {
    pub carry: Carry,
    pub source: Source,
}

/// The forward of each live slice.
fn forwards(day: &Day, settings: Settings) -> Vec<Option<Forward>> {
    let slices: Vec<_> = day.slices.iter().filter(|slice| slice.live).copied().collect();
    let live = Day { spot: day.spot, slices, dividends: day.dividends.clone() };
    let pairs: Vec<_> = live.slices.iter().map(parity::pairs).collect();
    let mut rates: Vec<_> = live.slices.iter().map(|slice| slice.rate).collect();
    if rates.iter().any(|rate| rate.is_nan()) {
        rates.fill(rate::implied(&live, &pairs, settings));
    }
    let mut found = curve::build(&live, &pairs, &rates, settings).into_iter();
    day.slices.iter().map(|slice| if slice.live { found.next() } else { None }).collect()
}
