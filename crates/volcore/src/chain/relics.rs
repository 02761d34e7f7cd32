//! Quotes from before a large split, which some feeds leave standing beside the new contracts.
//!
//! After five for one, an old call looks like a far wing at a vol of several hundred percent. The old puts give it away:
//! at their strikes they cost next to nothing of what exercise would pay. A reverse split is the mirror image.

use super::{Forward, Slice};
use crate::pricing::{Contract, Expiry};
use crate::robust::median;

/// The least factor between the old and the new price of a share. After a smaller split the strikes mingle, and the
/// smile itself contradicts the old quotes.
const LEAST_SPLIT: f64 = 2.5;
/// The factor by which the share's price may have differed among the days on which the old quotes were left.
const DRIFT: f64 = 1.25;
const LEAST_EVIDENCE: usize = 3;

/// How far from the forward a chain's relics begin: the logarithm for its puts, and then for its calls.
#[derive(Clone, Copy)]
pub struct Relics([Option<f64>; 2]);

impl Relics {
    pub fn find(slices: &[Slice], forwards: &[Option<Forward>]) -> Self {
        let priced = || slices.iter().zip(forwards).filter(|(slice, _)| !slice.asks.is_empty());
        Self([true, false].map(|is_call| {
            // For each option far in the money: how far its strike lies, and how far its price puts the share at least.
            let mut deep = Vec::new();
            for (slice, expiry) in priced().filter_map(|(slice, found)| Some((slice, found.as_ref()?.carry.expiry))) {
                let rows = far_rows(slice, &expiry, !is_call);
                for row in rows.filter(|&row| slice.is_call[row] == is_call && slice.bids[row] > 0.0) {
                    let contract = slice.contract(row);
                    deep.push([0.0, slice.asks[row]].map(|price| -contract.sign() * share(&expiry, contract, price)));
                }
            }
            let is_old = |[_, shown]: &&[f64; 2]| *shown > LEAST_SPLIT.ln();
            let start = median(deep.iter().filter(is_old).map(|[_, shown]| *shown)) - DRIFT.ln();
            let (old, new): (Vec<&[f64; 2]>, Vec<_>) =
                deep.iter().filter(|[strike, _]| *strike > start).partition(is_old);
            (old.len() >= LEAST_EVIDENCE && old.len() > new.len()).then_some(start)
        }))
    }

    /// The rows of the options out of the money whose prices are those of the old share.
    pub fn among(self, slice: &Slice, expiry: &Expiry) -> impl Iterator<Item = usize> {
        let is_relic = move |&row: &usize| {
            let contract = slice.contract(row);
            let start = self.0[usize::from(contract.is_call)];
            start.is_some_and(|start| contract.sign() * share(expiry, contract, slice.asks[row]) > start)
        };
        (0..if self.0 == [None; 2] { 0 } else { slice.asks.len() }).filter(is_relic)
    }
}

/// The logarithm, over the forward, of the share's price at which exercise would pay an option's price.
fn share(expiry: &Expiry, contract: Contract, price: f64) -> f64 {
    ((contract.strike + contract.sign() * price / expiry.discount()) / expiry.forward).ln()
}

/// The rows whose strikes are so far above the forward, or below it, that they could be a relic's.
fn far_rows(slice: &Slice, expiry: &Expiry, above: bool) -> std::ops::Range<usize> {
    let rows_below = |factor: f64| slice.strikes.partition_point(|&strike| strike < factor * expiry.forward);
    if above { rows_below(LEAST_SPLIT / DRIFT)..slice.strikes.len() } else { 0..rows_below(DRIFT / LEAST_SPLIT) }
}
