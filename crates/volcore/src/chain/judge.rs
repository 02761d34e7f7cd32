//! Each quote's status and vols. No filter applies here, so that changing one needs no new import.

use super::{Day, Forward, Relics, Settings, Slice};
use crate::pricing::{Carry, Contract, NoVol, american_vols, black, smile};
use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;

/// Why a quote is left out, or that it is not. The numbers are stored, so new ones go at the end.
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
    Untraded,
    ExpiryTooNear,
    ExpiryTooFar,
}

impl Verdict {
    pub const NAMES: [&str; 16] = [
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
        "untraded",
        "expiry too near",
        "expiry too far",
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

/// Where one slice's results go: an entry for each quote. The vols are empty unless they are computed.
pub struct Judged<'a> {
    pub statuses: &'a mut [u8],
    pub mid_vols: &'a mut [f64],
    /// NaN where a side lies outside the no-arbitrage bounds.
    pub bid_vols: &'a mut [f32],
    pub ask_vols: &'a mut [f32],
}

#[inline(always)]
pub(super) fn is_beyond_forward(contract: Contract, forward: f64) -> bool {
    contract.is_call == (contract.strike >= forward)
}

#[inline(always)]
pub(super) fn is_beyond_spot(contract: Contract, spot: f64) -> bool {
    spot.is_nan() | ((contract.is_call == (contract.strike > spot)) & (contract.strike != spot))
}

pub fn judge(day: &Day, slice: &Slice, (forward, relics): (&Forward, Relics), settings: Settings, judged: Judged) {
    let (carry, growth) = (&forward.carry, 1.0 / forward.carry.expiry.discount());
    let money = (!settings.is_grid).then_some((carry.expiry.forward, day.spot));
    dispatch!(settings.level, simd => judge_quotes(simd, slice, money, judged.statuses));
    for row in relics.among(slice, &carry.expiry) {
        if judged.statuses[row] == Verdict::Kept as u8 {
            judged.statuses[row] = Verdict::AboveMaximum as u8;
        }
    }
    if settings.vols {
        let in_the_money =
            judged.statuses.iter_mut().enumerate().filter(|(_, status)| **status == Verdict::InTheMoney as u8);
        for (index, status) in in_the_money {
            if let Err(reason) = black::check_bounds(&carry.expiry, slice.contract(index), slice.mid(index) * growth) {
                *status = Verdict::from(reason) as u8;
            }
        }
        compute_vols(slice, carry, day.american && !slice.european, settings, judged);
    }
}

/// The statuses that need no pricing. The tests run a column at a time, and a later one overrules an earlier.
///
/// A quote gets a vol if it is out of the money against the forward or the spot, as a filter may ask for either.
#[simd]
fn judge_quotes<S: Simd>(_simd: S, slice: &Slice, money: Option<(f64, f64)>, statuses: &mut [u8]) {
    let mark = |status: &mut u8, fails: bool, verdict: Verdict| *status = if fails { verdict as u8 } else { *status };
    statuses.fill(Verdict::Kept as u8);
    for (status, &vol) in statuses.iter_mut().zip(slice.vendor_vols) {
        mark(status, vol.is_nan() | (vol == 0.0), Verdict::VolMissing);
        mark(status, vol < 0.0, Verdict::VolNegative);
    }
    if let Some((forward, spot)) = money {
        for ((status, &strike), &is_call) in statuses.iter_mut().zip(slice.strikes).zip(slice.is_call) {
            let contract = Contract { strike, is_call };
            mark(status, !(is_beyond_forward(contract, forward) | is_beyond_spot(contract, spot)), Verdict::InTheMoney);
        }
    }
    for ((status, &bid), &ask) in statuses.iter_mut().zip(slice.bids).zip(slice.asks) {
        let bid = if bid.is_nan() { 0.0 } else { bid };
        mark(status, bid == 0.0, Verdict::ZeroBid);
        mark(status, bid > ask, Verdict::Crossed);
        mark(status, ask.is_nan() | (bid < 0.0) | (bid + ask <= 0.0), Verdict::NoPrice);
    }
}

fn compute_vols(slice: &Slice, carry: &Carry, american: bool, settings: Settings, judged: Judged) {
    let is_sound = |&index: &usize| judged.statuses[index] == Verdict::Kept as u8;
    let indices: Vec<_> = (0..judged.statuses.len()).filter(is_sound).collect();
    let prices = |index: usize| (slice.contract(index), [slice.bids[index], slice.mid(index), slice.asks[index]]);
    let quotes: Vec<_> = indices.iter().map(|&index| prices(index)).collect();
    let bands = if american {
        american_vols::bands(carry, &quotes, settings.level)
    } else {
        smile::bands(&carry.expiry, &quotes, settings.level)
    };
    for (index, band) in indices.into_iter().zip(bands) {
        match band {
            Ok([_, mid, _]) if mid.is_nan() => judged.statuses[index] = Verdict::NoVolFound as u8,
            Ok([bid, mid, ask]) => {
                (judged.bid_vols[index], judged.mid_vols[index], judged.ask_vols[index]) =
                    (bid as f32, mid, ask as f32);
            }
            Err(reason) => judged.statuses[index] = Verdict::from(reason) as u8,
        }
    }
}
