//! A surface that is free of static arbitrage by construction.
//!
//! At each expiry the underlying over its forward is a discrete variable of mean one, times an
//! independent lognormal (after "SANOS", arXiv:2601.11209). Any distribution is free of
//! butterfly arbitrage. Both factors increase in convex order with time, which rules out calendar arbitrage.
//!
//! `shapes` finds the broad smiles together, `contradictions` sets aside the quotes that are in arbitrage, and a `guide`
//! adds each smile's detail. Each expiry is then a `slice` of one quadratic `program`, on a `grid` of atoms that `refinement`
//! chooses.

mod attempt;
pub mod batch;
mod ceiling;
mod contradictions;
mod distribution;
mod grid;
mod guide;
mod lognormal;
mod program;
mod refinement;
mod shapes;
mod slice;

use super::Error;
use crate::parallel;
use crate::simd::Level;
pub use distribution::Mixture;
use guide::Guide;
use shapes::Shape;

/// The most that the `edge` of a quote is, as a share of its vol.
const WIDEST_EDGE: f64 = 0.06;
/// An excess below this may be noise, so the mid of a quote that is set aside by no more still says something.
const SLIGHT_EXCESS: f64 = 0.03;
/// The share of the quotes that a surface may miss before it is pressed to pass through more.
const TOLERATED_SHARE: f64 = 0.03;

/// A quote in implied vols. One without a `vol` is only a bound.
#[derive(Clone, Copy)]
pub struct Quote {
    pub k: f64,
    /// The vol of the mid, or NaN.
    pub vol: f64,
    /// How far `vol` may be from the truth: about half its spread.
    pub noise: f64,
    /// The vol of the bid, or zero.
    pub bid: f64,
    /// The vol of the ask, or infinity.
    pub ask: f64,
}

impl Quote {
    /// The vol that the quote points to and its noise as a share of that, unless it has only one side.
    fn centre(&self) -> Option<(f64, f64)> {
        if self.vol.is_finite() {
            return Some((self.vol, self.noise / self.vol));
        }
        // The truth is as likely at the edge of a wide quote as in its middle, so it counts for less than a mid.
        let centre = (self.bid * self.ask).sqrt();
        (centre > 0.0 && centre.is_finite()).then(|| (centre, 0.01 + 0.5 * (self.ask - self.bid) / centre))
    }

    /// The sides that it has: the bid's vol with -1, and the ask's with 1.
    fn sides(&self) -> impl Iterator<Item = (f64, f64)> {
        [(self.bid, -1.0), (self.ask, 1.0)].into_iter().filter(|side| side.0 > 0.0 && side.0.is_finite())
    }

    /// What is left of it, given its `excess`.
    fn after(&self, excess: f64) -> Self {
        if excess == 0.0 {
            return *self;
        }
        let vol = if excess < SLIGHT_EXCESS { self.vol } else { f64::NAN };
        Self { vol, bid: 0.0, ask: f64::INFINITY, ..*self }
    }

    /// Whether it says nothing at all.
    fn is_blank(&self) -> bool {
        self.vol.is_nan() && self.sides().next().is_none()
    }

    /// The scale on which it matters that a vol is beyond the side at `vol`: half the spread, up to a limit.
    fn edge(&self, vol: f64) -> f64 {
        (0.5 * (self.ask - self.bid)).min(WIDEST_EDGE * vol)
    }
}

/// One expiry's quotes, in order of `k`.
pub struct Expiry<'a> {
    pub tau: f64,
    pub quotes: &'a [Quote],
}

/// One underlying's surface.
pub struct Fitted {
    pub mixtures: Vec<Mixture>,
    /// For each expiry, the standard error of the vol at the money as a share of it.
    pub atm_errors: Vec<f64>,
    /// For each quote, the share of its weight that it kept.
    pub trust: Vec<f64>,
    /// For each quote, its `excess`.
    pub excesses: Vec<f64>,
}

/// For each quote, how far the others contradict it: zero, or the arbitrage as a share of a time value.
pub fn excess(expiries: &[Expiry], on_futures: bool) -> Result<Vec<f64>, Error> {
    Ok(excesses(expiries, &shapes::fit(expiries).ok_or(Error::NoTwoSidedQuote)?, on_futures).concat())
}

fn excesses(expiries: &[Expiry], shapes: &[Shape], on_futures: bool) -> Vec<Vec<f64>> {
    let together = if on_futures { 1 } else { expiries.len() };
    let runs = expiries.chunks(together).zip(shapes.chunks(together));
    runs.flat_map(|(expiries, shapes)| contradictions::excesses(expiries, shapes)).collect()
}

/// The number of quotes that a surface may miss narrowly. Those that are set aside are missed already.
fn tolerated_misses(expiries: &[Expiry], excesses: &[Vec<f64>]) -> usize {
    let quotes = expiries.iter().flat_map(|expiry| expiry.quotes).zip(excesses.iter().flatten());
    let kept = quotes.filter(|(quote, _)| quote.vol.is_finite());
    kept.map(|(_, &excess)| TOLERATED_SHARE - f64::from(excess > 0.0)).sum::<f64>() as usize
}

/// Fits expiries in order. Those `on_futures` need not be in convex order, and as a rule are not in a crisis.
pub fn fit(expiries: &[Expiry], on_futures: bool, level: Level, threads: usize) -> Result<Fitted, Error> {
    let mut shapes = shapes::fit(expiries).ok_or(Error::NoTwoSidedQuote)?;
    let (together, each) = if on_futures { (1, 1) } else { (expiries.len(), threads) };
    let excesses = excesses(expiries, &shapes, on_futures);
    let left = |(expiry, excesses): (&Expiry, &Vec<f64>)| {
        expiry.quotes.iter().zip(excesses).map(|(quote, &excess)| quote.after(excess)).collect()
    };
    let left: Vec<Vec<_>> = expiries.iter().zip(&excesses).map(left).collect();
    let left: Vec<_> = expiries.iter().zip(&left).map(|(all, quotes)| Expiry { quotes, ..*all }).collect();
    if excesses.iter().flatten().any(|&excess| excess >= SLIGHT_EXCESS) {
        shapes = shapes::fit(&left).ok_or(Error::NoTwoSidedQuote)?;
    }
    let wings = || shapes.iter().flat_map(|shape| shape.points.wings.iter().copied());
    let quoted = [wings().fold(0.0, f64::min), wings().fold(0.0, f64::max)];
    let guides =
        parallel::map(threads, left.iter().zip(&shapes), |(expiry, shape)| Guide::new(expiry, shape, quoted, level));

    let runs = guides.chunks(together).zip(expiries.chunks(together)).zip(excesses.chunks(together));
    let mixtures = parallel::map(threads, runs, |((guides, expiries), excesses)| {
        refinement::mixtures(guides, tolerated_misses(expiries, excesses), each)
    });
    let mixtures = mixtures.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
    let trusts = guides.iter().flat_map(|guide| guide.expiry.quotes.iter().zip(&guide.trust));
    Ok(Fitted {
        mixtures,
        excesses: excesses.concat(),
        atm_errors: guides.iter().map(|guide| guide.error(0.0)).collect(),
        trust: trusts.map(|(quote, &trust)| if quote.is_blank() { 0.0 } else { trust }).collect(),
    })
}
