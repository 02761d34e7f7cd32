//! Which of a day's quotes are kept, and with what vols.

use super::{Day, Forward, Settings, Slice};
use crate::pricing::american::{EarlyExercise, Implied, steps_for_vols};
use crate::pricing::{Carry, NoVol, black};

#[derive(Clone, Copy)]
pub struct Filters {
    /// Ask minus bid, over the mid.
    pub max_spread: f64,
    pub min_vol: f64,
    pub max_vol: f64,
    /// Judge "out of the money" against the spot, not the forward.
    pub against_spot: bool,
}

/// A quote gets the first of these that applies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Kept,
    NoPrice,
    Crossed,
    ZeroBid,
    WideSpread,
    BelowIntrinsic,
    AboveMaximum,
    NoVolFound,
    InTheMoney,
    VolMissing,
    VolNegative,
    VolTooLow,
    VolTooHigh,
}

impl Verdict {
    pub const NAMES: [&str; 13] = [
        "kept",
        "no price",
        "crossed",
        "zero bid",
        "wide spread",
        "below intrinsic",
        "above maximum",
        "no vol found",
        "in the money",
        "vol missing",
        "vol negative",
        "vol too low",
        "vol too high",
    ];
}

impl From<NoVol> for Verdict {
    fn from(reason: NoVol) -> Self {
        match reason {
            NoVol::BelowIntrinsic => Self::BelowIntrinsic,
            NoVol::AboveMaximum => Self::AboveMaximum,
            NoVol::Undetermined => Self::NoVolFound,
        }
    }
}

/// What became of one slice.
#[derive(Default)]
pub struct Judged {
    /// Empty if the slice is not wanted.
    pub verdicts: Vec<Verdict>,
    /// The computed vols of each kept quote's bid, mid and ask. A side outside the no-arbitrage bounds is NaN.
    pub bands: Vec<[f64; 3]>,
}

pub fn judge(day: &Day, slice: &Slice, forward: Option<&Forward>, settings: Settings) -> Judged {
    let Some(Forward { carry, .. }) = forward.filter(|_| slice.wanted) else { return Judged::default() };
    let (filters, growth) = (settings.filters, 1.0 / carry.expiry.discount());
    let verdict = |index: usize| {
        let (contract, mid) = (slice.contract(index), slice.mid(index));
        if !slice.asks.is_empty() {
            judge_prices(slice.bids[index], slice.asks[index], filters.max_spread)?;
        }
        let outside = if filters.against_spot {
            contract.payoff(day.spot) == 0.0 && contract.strike != day.spot
        } else {
            contract.is_call == (contract.strike >= carry.expiry.forward)
        };
        if slice.vendor_vols.is_empty() && !outside && !filters.against_spot {
            black::check_bounds(&carry.expiry, contract, mid * growth)?;
        }
        if !(outside || settings.is_grid) {
            return Err(Verdict::InTheMoney);
        }
        slice.vendor_vols.get(index).map_or(Ok(()), |&vol| judge_vol(vol, filters))
    };
    let mut verdicts: Vec<_> =
        (0..slice.strikes.len()).map(|index| verdict(index).err().unwrap_or(Verdict::Kept)).collect();
    let bands = if settings.vols { compute_vols(slice, carry, &mut verdicts, settings) } else { Vec::new() };
    Judged { verdicts, bands }
}

pub fn judge_prices(bid: f64, ask: f64, max_spread: f64) -> Result<(), Verdict> {
    let bid = if bid.is_nan() { 0.0 } else { bid };
    if ask.is_nan() || bid < 0.0 || bid + ask <= 0.0 {
        Err(Verdict::NoPrice)
    } else if bid > ask {
        Err(Verdict::Crossed)
    } else if bid == 0.0 {
        Err(Verdict::ZeroBid)
    } else if ask - bid > (max_spread + 1e-9) * 0.5 * (bid + ask) {
        Err(Verdict::WideSpread)
    } else {
        Ok(())
    }
}

fn judge_vol(vol: f64, filters: Filters) -> Result<(), Verdict> {
    match vol {
        _ if vol.is_nan() || vol == 0.0 => Err(Verdict::VolMissing),
        _ if vol < 0.0 => Err(Verdict::VolNegative),
        _ if vol < filters.min_vol => Err(Verdict::VolTooLow),
        _ if vol > filters.max_vol => Err(Verdict::VolTooHigh),
        _ => Ok(()),
    }
}

fn compute_vols(slice: &Slice, carry: &Carry, verdicts: &mut [Verdict], settings: Settings) -> Vec<[f64; 3]> {
    let indices: Vec<_> = (0..verdicts.len()).filter(|&index| verdicts[index] == Verdict::Kept).collect();
    let quotes: Vec<_> = indices.iter().map(|&index| (slice.contract(index), slice.mid(index))).collect();
    let mids = if settings.american && !quotes.is_empty() {
        EarlyExercise::new(carry, steps_for_vols(&carry.expiry), settings.level).implied_vols(carry, &quotes)
    } else {
        let european = |&(contract, mid)| black::implied_vol(&carry.expiry, contract, mid).map(Implied::european);
        quotes.iter().map(european).collect()
    };
    let band = |index: usize, mid: Result<Implied, NoVol>| {
        let mid = mid?;
        judge_vol(mid.vol, settings.filters)?;
        let side = |price: f64| {
            if price == slice.mid(index) {
                mid.vol
            } else {
                mid.vol_at(carry, slice.contract(index), price).unwrap_or(f64::NAN)
            }
        };
        Ok([side(slice.bids[index]), mid.vol, side(slice.asks[index])])
    };
    let bands =
        indices.into_iter().zip(mids).map(|(index, mid)| band(index, mid).map_err(|verdict| verdicts[index] = verdict));
    bands.flatten().collect()
}
