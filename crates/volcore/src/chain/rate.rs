//! A flat interest rate from the chain itself, for when none is given.

use super::parity::Pair;
use super::{Day, Settings, Source, curve};
use crate::robust;

const PLAUSIBLE: (f64, f64) = (-0.01, 0.12);
/// Forwards nearer in time than this differ by less than their noise.
const LEAST_GAP: f64 = 9.5 / 365.0;

pub(super) fn implied(day: &Day, pairs: &[Vec<Pair>], settings: Settings) -> f64 {
    // Early exercise tilts call minus put across strikes, so boxes would give an American chain a negative rate.
    let from_boxes = if day.american && !day.on_futures { f64::NAN } else { from_boxes(day, pairs) };
    if from_boxes.is_finite() {
        return from_boxes.clamp(PLAUSIBLE.0, PLAUSIBLE.1);
    }
    if day.on_futures {
        return 0.0;
    }
    // The premiums need a rate, so the first pass goes without.
    let european = Day { american: false, slices: day.slices.clone(), dividends: day.dividends.clone(), ..*day };
    let first = from_growth(&european, pairs, 0.0, Settings { vols: false, ..settings });
    from_growth(day, pairs, first, Settings { vols: false, ..settings })
}

/// Call minus put falls with the strike at the rate of the discount factor.
fn from_boxes(day: &Day, pairs: &[Vec<Pair>]) -> f64 {
    let boxes =
        day.slices.iter().zip(pairs).filter(|(slice, _)| slice.tau > 2.0 * LEAST_GAP).flat_map(|(slice, pairs)| {
            pairs.iter().zip(&pairs[pairs.len().div_ceil(2)..]).map(|(low, high)| {
                let width = high.strike - low.strike;
                let discount = (low.call - low.put - high.call + high.put) / width;
                (-discount.ln() / slice.tau, slice.tau * width / (low.noise + high.noise))
            })
        });
    robust::quantile(boxes, 0.5)
}

/// Between dividends the forward grows at the rate, so the faster stretches are the ones to believe.
fn from_growth(day: &Day, pairs: &[Vec<Pair>], guess: f64, settings: Settings) -> f64 {
    let forwards = curve::build(day, pairs, &vec![guess; day.slices.len()], settings);
    let solved = forwards.iter().filter(|forward| forward.source == Source::Parity && forward.carry.expiry.tau < 1.1);
    let with_dividends = |carry: &crate::pricing::Carry| {
        carry.expiry.forward + carry.dividends.iter().map(|dividend| dividend.amount).sum::<f64>()
    };
    let mut points: Vec<_> = solved.map(|forward| (forward.carry.expiry.tau, with_dividends(&forward.carry))).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    points.dedup_by(|later, kept| later.0 - kept.0 < LEAST_GAP);
    if points.len() == 1 && points[0].0 > LEAST_GAP {
        points.insert(0, (0.0, day.spot));
    }
    let growth = points.windows(2).map(|ends| ((ends[1].1 / ends[0].1).ln() / (ends[1].0 - ends[0].0), 1.0));
    let rate = robust::quantile(growth, 0.6);
    if rate.is_finite() { rate.clamp(0.0, PLAUSIBLE.1) } else { 0.0 }
}
