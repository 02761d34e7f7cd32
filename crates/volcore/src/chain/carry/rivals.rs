//! Whole curves that the search for dividends may have missed, as it settles one stretch at a time.

use super::curve::{BORROW, Chain, Curve, DAY, Origin, Payout};
use super::fit::LEAST_DIVIDEND;
use super::priors::QUARTER;
use super::probes::Evidence;
use crate::pricing::Dividend;

/// Borrows from which a chain of calls alone is fitted again.
const STEEP_BORROWS: [f64; 2] = [0.2, 0.7];
/// With more expiries than this, dividends stand out as steps between them.
const FEW_EXPIRIES: usize = 9;
/// With wider half spreads than this near the money, as shares of the price, quotes cannot choose among dividends.
const TIGHT: f64 = 0.04;
/// A first guess at a quarterly dividend, and the most that one may be, as shares of the spot.
const QUARTERLY: (f64, f64) = (6e-3, 0.022);
/// The farthest apart that the first ex-dates of two trials may be.
const PHASE_STEP: f64 = 14.0 * DAY;

/// Where a special dividend is tried, as shares of the time between the expiries around it.
const SPECIAL_PLACES: [f64; 3] = [0.1, 0.45, 0.85];

/// Starts for further fits, given the curve that the search found.
pub fn rivals(chain: &Chain, found: &Curve) -> Vec<Curve> {
    if has_only_calls(chain) {
        return STEEP_BORROWS.map(|borrow| with_borrow(chain, found, borrow)).into();
    }
    if !chain.is_delicate || is_tidy(chain, found) {
        return Vec::new();
    }
    let quarterly = first_ex_dates(chain).into_iter().map(|first| with_quarterly_dividends(chain, found, first));
    let special = special_dividend(chain, found).into_iter();
    let moved =
        special.flat_map(|special| SPECIAL_PLACES.map(|place| with_special_moved(chain, found, special, place)));
    quarterly.chain(moved).collect()
}

/// The variance of a forward that calls alone leave. They show that a fee or a dividend outweighs the interest, but only
/// faintly by how much.
pub fn unseen(chain: &Chain, best: &Curve, term: usize) -> f64 {
    let is_exercised = best.payouts.iter().any(|payout| payout.origin == Origin::Implied)
        || best.shortfalls.iter().any(|&shortfall| shortfall > 5.0 * LEAST_DIVIDEND);
    let error = 0.04 + STEEP_BORROWS[0] * chain.terms[term].tau;
    if is_exercised && has_only_calls(chain) { error * error } else { 0.0 }
}

fn has_only_calls(chain: &Chain) -> bool {
    let mut probes = chain.terms.iter().filter(|term| term.evidence != Evidence::Nothing).flat_map(|term| &term.probes);
    probes.next().is_some() && probes.all(|probe| probe.contract.is_call)
}

/// Whether a chain has so few expiries that rival dividends could explain it, and quotes tight enough to choose.
pub fn can_choose(chain: &Chain) -> bool {
    let mut nearest = chain.terms[chain.terms.len() - 1].probes.iter().take(4);
    chain.terms.len() <= FEW_EXPIRIES && nearest.all(|probe| probe.half_spread < TIGHT * probe.mid)
}

/// Whether a curve leaves no room for other quarterly dividends: its borrow is steady, and it has a whole run of them, or
/// else a borrow that they could not pass for.
fn is_tidy(chain: &Chain, curve: &Curve) -> bool {
    let (borrow, end) = (curve.shared[BORROW], chain.terms[chain.terms.len() - 1].tau);
    let mut terms = chain.terms.iter().zip(&curve.shortfalls);
    let is_steady = terms.all(|(term, shortfall)| (shortfall - borrow * term.tau).abs() < LEAST_DIVIDEND);
    let paid: Vec<_> = curve.payouts.iter().map(|payout| payout.dividend).collect();
    let (Some(first), Some(last)) = (paid.first(), paid.last()) else {
        return is_steady && !(0.005..0.1).contains(&borrow);
    };
    let keeps_rhythm = |next: &[Dividend]| {
        (next[1].time - next[0].time - QUARTER).abs() < 3.0 * DAY
            && (next[1].amount / next[0].amount - 1.0).abs() < 0.02
    };
    is_steady && first.time < QUARTER && last.time > end - QUARTER + DAY && paid.windows(2).all(keeps_rhythm)
}

fn with_borrow(chain: &Chain, found: &Curve, borrow: f64) -> Curve {
    let mut curve = found.clone();
    curve.payouts.retain(|payout| payout.origin == Origin::Listed);
    curve.shared[BORROW] = borrow;
    curve.shortfalls = chain.terms.iter().map(|term| borrow * term.tau).collect();
    curve.vols.iter_mut().for_each(Vec::clear);
    curve
}

/// A first ex-date for each way in which quarterly dividends can fall among the expiries.
fn first_ex_dates(chain: &Chain) -> Vec<f64> {
    let end = chain.terms[chain.terms.len() - 1].tau.min(QUARTER);
    let mut edges: Vec<_> = chain.terms.iter().map(|term| term.tau % QUARTER).chain([0.0, end]).collect();
    edges.sort_by(f64::total_cmp);
    let between = |edges: &[f64]| {
        let (start, length) = (edges[0], edges[1] - edges[0]);
        let count = (length / PHASE_STEP).ceil();
        (0..count as usize).map(move |part| start + length * (part as f64 + 0.5) / count)
    };
    edges.windows(2).filter(|edges| edges[1] - edges[0] > 0.5 * DAY).flat_map(between).collect()
}

/// The first drop in a curve's forwards that is too abrupt for a borrow or a quarterly dividend, as a special dividend.
fn abrupt_drop(chain: &Chain, curve: &Curve) -> Option<Dividend> {
    let points = [(0.0, 0.0)].into_iter().chain(chain.terms.iter().map(|term| term.tau).zip(curve.shortfalls.clone()));
    let points: Vec<_> = points.collect();
    // The fitted borrow may itself be the drop in disguise, which the last stretch has left behind.
    let ((start, before), (end, after)) = (points[points.len() - 2], points[points.len() - 1]);
    let borrow = curve.shared[BORROW].min((after - before) / (end - start));
    points.windows(2).find_map(|ends| {
        let ((start, before), (end, after)) = (ends[0], ends[1]);
        let drop = after - before - borrow * (end - start);
        let is_abrupt = drop > QUARTERLY.1 * (1.0 + (end - start) / QUARTER);
        is_abrupt.then(|| Dividend { time: 0.5 * (start + end), amount: -curve.spot() * (-drop).exp_m1() })
    })
}

/// The same forwards and special dividend, with quarterly ones in place of any others.
fn with_quarterly_dividends(chain: &Chain, found: &Curve, first: f64) -> Curve {
    let (mut curve, last) = (found.clone(), chain.terms.len() - 1);
    let special = special_dividend(chain, found);
    curve.payouts = special.map(|dividend| chain.payout(dividend, Origin::Implied)).into_iter().collect();
    let regular = found.payouts.iter().find(|payout| payout.origin == Origin::Regular && !is_special(chain, payout));
    let amount = regular.map_or(QUARTERLY.0 * chain.spot, |payout| payout.dividend.amount);
    let times =
        (0..).map(|quarters| first + f64::from(quarters) * QUARTER).take_while(|&time| time < chain.terms[last].tau);
    let origin = |time: f64| if time == first { Origin::Implied } else { Origin::Regular };
    curve.add(times.map(|time| chain.payout(Dividend { time, amount }, origin(time))));
    with_forwards_of(chain, found, curve)
}

/// The same forwards and small dividends, with the special one at another `place` between its two expiries.
fn with_special_moved(chain: &Chain, found: &Curve, special: Dividend, place: f64) -> Curve {
    let (mut curve, (start, end)) = (found.clone(), chain.payout(special, Origin::Implied).window);
    curve.payouts.retain(|payout| payout.dividend != special);
    curve.add([chain.payout(Dividend { time: start + place * (end - start), ..special }, Origin::Implied)]);
    with_forwards_of(chain, found, curve)
}

fn is_special(chain: &Chain, payout: &Payout) -> bool {
    payout.dividend.amount > QUARTERLY.1 * chain.spot
}

/// A curve's first special dividend, or the one that its forwards hint at.
fn special_dividend(chain: &Chain, curve: &Curve) -> Option<Dividend> {
    let found = curve.payouts.iter().find(|payout| is_special(chain, payout));
    found.map(|payout| payout.dividend).or_else(|| abrupt_drop(chain, curve))
}

/// The curve with the borrow that brings its forwards to those of another.
fn with_forwards_of(chain: &Chain, found: &Curve, mut curve: Curve) -> Curve {
    let last = chain.terms.len() - 1;
    (0..=last).for_each(|term| curve.reach(chain, term, found.forward(chain, term)));
    curve.shared[BORROW] = curve.shortfalls[last] / chain.terms[last].tau;
    curve
}
