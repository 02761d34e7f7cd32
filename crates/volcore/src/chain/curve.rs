//! A day's forward curve, built from the nearest expiry outward.

use super::parity::{Pair, Parity, Precision};
use super::step::{Step, inherited, trusted_yield};
use super::{Day, Forward, Settings, Source};
use crate::pricing::american::steps_for_vols;
use crate::pricing::{Carry, Expiry, present_value};

/// A forward that rests on one pair must be this near to what the other expiries say.
const LONE_PAIR_TOLERANCE: f64 = 0.01;

pub(super) fn build(day: &Day, pairs: &[Vec<Pair>], rates: &[f64], settings: Settings) -> Vec<Forward> {
    let tau = |index: usize| day.slices[index].tau;
    let parity = |index: usize| Parity::new(&pairs[index], tau(index), rates[index], settings.vols);
    let mut anchors: Vec<_> = (0..day.slices.len()).filter_map(|index| Some((index, parity(index)?))).collect();
    anchors.sort_by(|a, b| tau(a.0).total_cmp(&tau(b.0)));
    discard_lone_outliers(day, &mut anchors);

    let mut known: Vec<Carry> = Vec::new();
    let mut forwards = vec![None; day.slices.len()];
    for (index, parity) in &anchors {
        let step = Step { day, parity, before: known.last() };
        let carry = match (day.american, settings.vols) {
            (false, _) => step.with_yield(parity.expiry, 0.0),
            (true, true) => step.explain(Precision {
                steps: steps_for_vols(&parity.expiry),
                tolerance: 4e-6,
                level: settings.level,
            }),
            (true, false) => step.estimate(Precision { steps: 16, tolerance: 2e-4, level: settings.level }),
        };
        forwards[*index] = Some(Forward { carry: carry.clone(), source: Source::Parity, error: 0.0 });
        known.push(carry);
    }
    let source = if known.is_empty() { Source::Spot } else { Source::Neighbours };
    let fill = |index: usize| {
        let (mut carry, stated) =
            (interpolate(day, &known, tau(index), rates[index]), day.slices[index].stated_forward);
        if !(known.is_empty() && stated > 0.0) {
            return Forward { carry, source, error: 0.0 };
        }
        carry.spot += (stated - carry.expiry.forward) * carry.expiry.discount();
        carry.expiry.forward = stated;
        Forward { carry, source: Source::File, error: 0.0 }
    };
    forwards.into_iter().enumerate().map(|(index, forward)| forward.unwrap_or_else(|| fill(index))).collect()
}

/// Each expiry's own future: from parity, else the stated one, else none.
pub(super) fn of_futures(day: &Day, pairs: &[Vec<Pair>], rates: &[f64], settings: Settings) -> Vec<Option<Forward>> {
    // Exercise delivers the future itself, which costs nothing to hold.
    let held = |expiry: Expiry| Carry { expiry, spot: expiry.forward, dividends: vec![] };
    let future = |index: usize| {
        let (tau, rate, forward) = (day.slices[index].tau, rates[index], day.slices[index].stated_forward);
        let Some(parity) = Parity::new(&pairs[index], tau, rate, false) else {
            let carry = held(Expiry { tau, rate, forward });
            return (forward > 0.0).then_some(Forward { carry, source: Source::File, error: 0.0 });
        };
        let precision = Precision { steps: steps_for_vols(&parity.expiry), tolerance: 4e-6, level: settings.level };
        let start = parity.expiry.forward;
        let carry = if day.american { parity.american(held, start, precision).carry } else { held(parity.expiry) };
        Some(Forward { carry, source: Source::Parity, error: 0.0 })
    };
    (0..day.slices.len()).map(future).collect()
}

fn discard_lone_outliers(day: &Day, anchors: &mut Vec<(usize, Parity)>) {
    let plain = |parity: &Parity| Step { day, parity, before: None }.with_yield(parity.expiry, 0.0);
    let sure: Vec<_> =
        anchors.iter().filter(|(_, parity)| parity.pairs.len() > 1).map(|(_, parity)| plain(parity)).collect();
    anchors.retain(|(_, Parity { expiry, pairs })| {
        let expected = || interpolate(day, &sure, expiry.tau, expiry.rate).expiry.forward;
        pairs.len() > 1 || sure.is_empty() || (expiry.forward / expected() - 1.0).abs() < LONE_PAIR_TOLERANCE
    });
}

/// The carry of an expiry without pairs: its neighbours' dividends, and their yield in between.
fn interpolate(day: &Day, known: &[Carry], tau: f64, rate: f64) -> Carry {
    let split = known.partition_point(|carry| carry.expiry.tau < tau);
    let (before, after) = (split.checked_sub(1).map(|index| &known[index]), known.get(split));
    let point = |carry: &Carry| (carry.expiry.tau, carry.residual_yield() * carry.expiry.tau);
    let (start, start_leak) = before.map_or((0.0, 0.0), point);
    let leak = match after.map(point) {
        Some((end, end_leak)) => start_leak + (end_leak - start_leak) * (tau - start) / (end - start),
        None => start_leak + before.map_or(0.0, trusted_yield) * (tau - start),
    };
    let (spot, mut dividends) = match after {
        Some(after) => (after.spot, after.dividends.clone()),
        None => inherited(day, before, tau, 0.0),
    };
    dividends.retain(|dividend| dividend.time <= tau);
    let forward = (spot - present_value(&dividends, rate)) * (rate * tau - leak).exp();
    Carry { expiry: Expiry { tau, rate, forward }, spot, dividends }
}
