//! From a day's quoted prices to its forwards, dividends and implied vols.

mod carry;
mod digest;
mod judge;
mod relics;
mod sift;
mod solve;

pub use carry::{Estimate, Sighting};
pub use judge::Verdict;
pub use sift::{Filters, JudgedSlice, Sifted, sift};
pub use solve::solve;

use crate::pricing::{Carry, Contract, Dividend};
use crate::simd::Level;
use judge::{Judged, judge};
use relics::Relics;

/// One expiry's quotes, in order of strike. Missing values are NaN.
#[derive(Clone, Copy)]
pub struct Slice<'a> {
    pub tau: f64,
    /// NaN if it is to be implied from the quotes.
    pub rate: f64,
    /// The forward or the future that the file gives, or NaN.
    pub stated_forward: f64,
    /// Whether it is to be solved.
    pub live: bool,
    /// Whether it is European although the day's other options are American.
    pub european: bool,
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

/// One underlying's chain at one moment.
pub struct Day<'a> {
    /// A number that it shares with the other chains on its underlying.
    pub underlying: u32,
    /// Its date, in years on some clock.
    pub time: f64,
    /// NaN if it is unknown, which only options on futures may leave it.
    pub spot: f64,
    pub american: bool,
    /// Whether each expiry has a future of its own.
    pub on_futures: bool,
    pub slices: Vec<Slice<'a>>,
    /// The dividends known to come, in order. Any others are implied from the quotes.
    pub dividends: Vec<Dividend>,
}

#[derive(Clone, Copy)]
pub struct Settings {
    /// Without vols to compute, the forwards are found on a coarser lattice, several times faster.
    pub vols: bool,
    /// A grid has one vol a strike, and no side that is in the money.
    pub is_grid: bool,
    pub level: Level,
}

/// Where a forward came from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Parity,
    Neighbours,
    Spot,
    File,
}

impl Source {
    pub const NAMES: [&str; 4] = ["parity", "neighbours", "spot", "file"];
}

#[derive(Clone, Debug)]
pub struct Forward {
    pub carry: Carry,
    pub source: Source,
    /// The forward's standard error, as a share of it.
    pub error: f64,
}

/// A column cut into parts of these sizes, so that threads can fill them at once.
fn cut<T>(mut column: &mut [T], sizes: impl Iterator<Item = usize>) -> Vec<&mut [T]> {
    sizes.map(|size| column.split_off_mut(..size).expect("the sizes add up to the column's")).collect()
}
