//! The estimator of carry: one chain's spot, rate, dividends and borrow, and so its forwards.
//!
//! A forward may fall short of the spot's growth because the spot is stale, a dividend is due, the stock is hard to
//! borrow or the rate is lower than thought. Each leaves American options other premiums, so each leaves another pattern
//! of misses between calls and puts across the strikes. All of them are fitted at once to a few quotes of every expiry
//! (`probes`, `reading`, `fit`), under priors that favour the plain explanation (`priors`). Sets of dividends compete
//! by their evidence (`dividends`, `rivals`, `history`), and what stays in doubt becomes the forwards' errors (`errors`).
//! Where a chain holds stale quotes, only those of its `consensus` take part.

mod consensus;
mod curve;
mod dividends;
mod errors;
mod fit;
mod history;
mod misses;
mod posterior;
mod priors;
mod probes;
mod reading;
mod rivals;
mod stretch;

pub use history::{History, Sighting};

use super::{Day, Forward, Settings, Slice, Source};
use crate::pricing::{Carry, Dividend, Expiry, present_value};
use crate::simd::Level;
use curve::{BORROW, Chain, Curve, Origin, RATE, SPOT};
use fit::{Effort, Fit};
use probes::{Evidence, Term};

/// For the winner among a delicate chain's curves.
const FINEST: Effort = Effort { steps: (24, 200), fineness: 2.0, iterations: 10, tolerance: 0.3, small_shift: 0.0 };
/// A round's winner may have another special dividend or another size, from which new rivals start.
const RIVAL_ROUNDS: usize = 2;
const ROUGH: Effort = Effort { steps: (8, 12), fineness: 1.0, iterations: 6, tolerance: 3.0, small_shift: 0.1 };
const FINE: Effort = Effort { steps: (12, 96), fineness: 1.0, iterations: 8, tolerance: 1.0, small_shift: 0.0 };
/// How far a rate that is given may lie below the market's without counting against the dividends.
const RATE_LEEWAY: f64 = 0.02;
/// The cost, as minus the logarithm of its chance, of supposing that the listed dividends are wrong.
const WRONG_LIST: f64 = 4.0;

/// What a chain says of its carry.
#[derive(Default)]
pub struct Estimate {
    /// For each slice. None if it is not live, or is on a future of which nothing is known.
    pub forwards: Vec<Option<Forward>>,
    /// The standard error of the spot, as a share of it.
    pub spot_error: f64,
    /// The steady yield that the forwards hold beyond the dividends, and its standard error.
    pub borrow: f64,
    pub borrow_error: f64,
    /// The standard error of an implied rate. Zero if the rate was given.
    pub rate_error: f64,
    /// How far that error moves a vol near the money, over the larger of its half spread and a tenth of a point.
    pub rate_effect: f64,
    /// Whether the quotes contradict the listed dividends, which are then not used.
    pub refutes_dividends: bool,
    /// The first dividend that was not listed, and whether the day's own quotes show it beyond doubt.
    pub found_dividend: Option<Dividend>,
    pub shows_dividend: bool,
}

/// `expected` is the next dividend, as earlier days foretell it.
pub fn estimate(day: &Day, expected: Option<Dividend>, settings: Settings) -> Estimate {
    let mut estimate = Estimate { forwards: vec![None; day.slices.len()], ..Estimate::default() };
    let mut order: Vec<_> =
        (0..day.slices.len()).filter(|&at| day.slices[at].live && day.slices[at].tau > 0.0).collect();
    order.sort_by(|&a, &b| day.slices[a].tau.total_cmp(&day.slices[b].tau));
    let implies_rate = order.iter().any(|&at| day.slices[at].rate.is_nan());
    let mut slices: Vec<_> = order.iter().map(|&at| day.slices[at]).collect();
    let has_spot = day.spot > 0.0 && !day.on_futures;
    let credible = has_spot.then(|| consensus::credible_asks(&slices, day.spot, day.american)).flatten();
    slices.iter_mut().zip(credible.iter().flatten()).for_each(|(slice, asks)| slice.asks = asks);
    let read = |reference: f64| -> Vec<_> {
        slices.iter().map(|&slice| term(day, slice, reference, implies_rate, settings.level)).collect()
    };
    let mut terms = read(day.spot);
    if !terms.iter().any(|term| term.evidence == Evidence::Pairs) {
        // If no pair fits the spot, it is the spot that is in doubt.
        terms = read(f64::NAN);
    }
    let Some(known) = terms.iter().map(|term| term.forward).find(|&forward| forward > 0.0) else { return estimate };
    let (spot, terms) = (if day.spot > 0.0 { day.spot } else { known }, terms.iter().collect());
    let (american, on_futures) = (day.american, day.on_futures);
    let mut chain = Chain { spot, american, on_futures, implies_rate, terms, settings, is_delicate: false };
    chain.is_delicate = chain.shows_dividends() && day.dividends.is_empty() && rivals::can_choose(&chain);
    let Some(((best, doubts), refutes_dividends)) = explain(&chain, day, expected) else { return estimate };
    let errors = errors::of(&chain, &best, &doubts);
    let is_anchored = chain.terms.iter().any(|term| matches!(term.evidence, Evidence::Pairs | Evidence::Stated));
    for (index, term) in chain.terms.iter().enumerate() {
        let mut carry = best.curve.carry(&chain, index);
        let source = match term.evidence {
            Evidence::Pairs => Source::Parity,
            Evidence::Stated => Source::File,
            _ if is_anchored => Source::Neighbours,
            _ => Source::Spot,
        };
        if source == Source::File {
            let expiry = Expiry { forward: term.stated_forward, ..carry.expiry };
            carry = if chain.on_futures {
                Carry::of_future(expiry)
            } else {
                Carry::to_forward(expiry, carry.spot, carry.dividends)
            };
        }
        // No carry ties a future to the others.
        if !(chain.on_futures && source != Source::Parity && source != Source::File) {
            estimate.forwards[order[index]] = Some(Forward { carry, source, error: errors.forwards[index] });
        }
    }
    Estimate {
        spot_error: errors.spot,
        borrow: best.curve.shared[BORROW],
        borrow_error: errors.borrow,
        rate_error: errors.rate,
        rate_effect: errors.rate_effect,
        refutes_dividends,
        found_dividend: best
            .curve
            .payouts
            .iter()
            .find(|payout| payout.origin != Origin::Listed)
            .map(|found| found.dividend),
        shows_dividend: errors.shows_dividend && expected.is_none(),
        ..estimate
    }
}

fn term(day: &Day, mut slice: Slice, reference: f64, implies_rate: bool, level: Level) -> Term {
    let rate = if implies_rate { 0.0 } else { slice.rate };
    if implies_rate {
        slice.rate = f64::NAN;
    }
    let american = day.american && !slice.european;
    if day.on_futures {
        return Term::new(&slice, f64::NAN, f64::NAN, day.spot, american, level);
    }
    let escrowed = day.spot - present_value(paid_by(&day.dividends, slice.tau), rate);
    let expected = if escrowed > 0.0 { escrowed } else { day.spot } * (rate * slice.tau).exp();
    Term::new(&slice, day.spot, reference, expected, american, level)
}

fn paid_by(dividends: &[Dividend], time: f64) -> &[Dividend] {
    &dividends[..dividends.partition_point(|dividend| dividend.time <= time)]
}

/// A fit, and for each expiry the variance that rival sets of dividends leave.
type Explanation = (Fit, Vec<f64>);

/// The best explanation, and whether it does without the listed dividends.
fn explain(chain: &Chain, day: &Day, expected: Option<Dividend>) -> Option<(Explanation, bool)> {
    let last = chain.terms[chain.terms.len() - 1].tau;
    let listed = if chain.on_futures { &[] } else { paid_by(&day.dividends, last) };
    let with = fit(chain, listed, expected);
    // Dividends that are too small leave room for implied ones. Too large, they must be given back.
    let is_troubled = |(fit, _): &Explanation| {
        chain.terms.iter().zip(&fit.curve.shortfalls).any(|(term, shortfall)| {
            let paid = present_value(paid_by(listed, term.tau), 0.0) / chain.spot;
            let returned = (fit.curve.spot() / chain.spot).ln() - shortfall;
            paid > 0.0 && returned > (paid / 3.0).max(RATE_LEEWAY * term.tau)
        })
    };
    if !listed.is_empty()
        && with.as_ref().is_none_or(is_troubled)
        && let Some(without) = fit(chain, &[], None)
        && with.as_ref().is_none_or(|with| without.0.cost + WRONG_LIST < with.0.cost)
    {
        return Some((without, true));
    }
    Some((with?, false))
}

/// The fit with the listed dividends and any others that the quotes show.
fn fit(chain: &Chain, listed: &[Dividend], expected: Option<Dividend>) -> Option<Explanation> {
    let mut plain = first_curve(chain, listed)?;
    let finish = |mut curve: Curve, rival: f64| {
        for (index, term) in chain.terms.iter().enumerate() {
            if curve.vols[index].is_empty() {
                curve.vols[index] = term.first_vols(&curve.carry(chain, index), chain.settings.level);
            }
        }
        let fine = if chain.is_delicate { Effort { fineness: 2.0, ..FINE } } else { FINE };
        Fit::new(chain, curve, if chain.settings.vols { fine } else { ROUGH }, rival)
    };
    if chain.shows_dividends()
        && let (curve, mut doubts) = dividends::search(chain, plain.clone(), expected)
        && let Some(found) = finish(curve, f64::INFINITY)
    {
        let mut fits = vec![found];
        for _ in 0..RIVAL_ROUNDS {
            let to_beat = fits[0].cost;
            for start in rivals::rivals(chain, &fits[0].curve) {
                fits.extend(finish(start, fits[0].cost));
                fits.sort_by(|a, b| a.cost.total_cmp(&b.cost));
            }
            if fits[0].cost == to_beat {
                break;
            }
        }
        for (term, doubt) in doubts.iter_mut().enumerate() {
            *doubt += rivals::unseen(chain, &fits[0].curve, term) + errors::rivalry(chain, &fits, term);
        }
        let best = fits.swap_remove(0);
        let is_rough = chain.is_delicate && !best.curve.payouts.is_empty();
        let finest = is_rough.then(|| Fit::new(chain, best.curve.clone(), FINEST, f64::INFINITY)).flatten();
        return Some((finest.unwrap_or(best), doubts));
    }
    for (index, term) in chain.terms.iter().enumerate() {
        if matches!(term.evidence, Evidence::Pairs | Evidence::Stated) {
            plain.reach(chain, index, term.forward);
        } else if index > 0 {
            plain.shortfalls[index] = plain.shortfalls[index - 1];
        }
    }
    Some((finish(plain, f64::INFINITY)?, Vec::new()))
}

/// The curve with the listed dividends and no borrow. None if they would leave nothing of the spot.
fn first_curve(chain: &Chain, listed: &[Dividend]) -> Option<Curve> {
    let payouts = listed.iter().map(|&dividend| chain.payout(dividend, Origin::Listed)).collect();
    let count = chain.terms.len();
    let mut curve = Curve { shared: [0.0; 4], shortfalls: vec![0.0; count], payouts, vols: vec![Vec::new(); count] };
    // The spot moves as far as it takes for the nearest American options to be worth their exercise value.
    let nearest = chain.terms.iter().find(|term| term.probes.len() > 3).filter(|_| chain.american && !chain.on_futures);
    let spot = nearest.map_or(chain.spot, |term| chain.spot.max(term.lowest_spot()).min(term.highest_spot()));
    curve.shared[SPOT] = spot.ln();
    // At a rate of zero no put is exercised early, so a fit could not see what a higher one would do.
    curve.shared[RATE] = if chain.implies_rate { 0.03 } else { 0.0 };
    // Options on one side alone would let their vols make up for a spot that is far out.
    let first = chain.terms[0];
    let gap = (first.forward / curve.forward(chain, 0)).ln();
    if first.evidence == Evidence::Smile && gap.abs() > first.deviation.min(0.01 + 0.1 * first.tau) {
        curve.shared[SPOT] += gap;
    }
    (curve.forward(chain, count - 1) > 0.0).then_some(curve)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chain::solve;
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    /// Strikes, rights, bids and asks: roughly those of options, with any share of them missing or wild.
    fn junk(random: &mut Pcg64Mcg, wild: f64) -> (Vec<f64>, Vec<bool>, Vec<f64>, Vec<f64>) {
        let (mut strikes, mut is_call, mut bids, mut asks) = (vec![], vec![], vec![], vec![]);
        let (count, width) = (random.random_range(0..30), random.random_range(0.01..3.0));
        for (step, call) in (0..count).flat_map(|step| [(step, true), (step, false)]) {
            let strike = 50.0 * (width * (f64::from(step) / f64::from(count) - 0.5)).exp();
            let usual = (if call { 50.0 - strike } else { strike - 50.0 }).max(0.0) + 2.0 * width;
            let odd = [f64::NAN, 0.0, -1.0, 1e-9, 1e9, f64::INFINITY, 0.3 * usual, 4.0 * usual];
            let mut price =
                |usual: f64| if random.random_bool(wild) { odd[random.random_range(0..odd.len())] } else { usual };
            let (bid, ask) = (price(0.98 * usual), price(1.02 * usual));
            if !random.random_bool(wild) {
                strikes.push(strike);
                is_call.push(call);
                bids.push(bid);
                asks.push(ask);
            }
        }
        (strikes, is_call, bids, asks)
    }

    #[test]
    fn junk_gives_a_positive_forward_or_none() {
        for seed in 0..400 {
            let random = &mut Pcg64Mcg::seed_from_u64(seed);
            let (wild, rate) = (random.random_range(0.0..0.7), [f64::NAN, -0.01, 0.0, 0.15][random.random_range(0..4)]);
            let quotes: Vec<_> = (0..random.random_range(0..7)).map(|_| junk(random, wild)).collect();
            let mut slices = Vec::new();
            for (strikes, is_call, bids, asks) in &quotes {
                let tau = [1e-6, 0.01, 0.1, 0.3, 1.0, 5.0][random.random_range(0..6)];
                let stated_forward = if random.random_bool(0.2) { 51.0 } else { f64::NAN };
                slices.push(Slice {
                    tau,
                    rate,
                    stated_forward,
                    live: true,
                    european: false,
                    strikes,
                    is_call,
                    bids,
                    asks,
                    vendor_vols: &[],
                });
            }
            let dividend = Dividend { time: 0.05, amount: random.random_range(0.0..8.0_f64).powi(2) };
            let day = Day {
                underlying: 0,
                time: 0.0,
                spot: [50.0, 50.0, 47.0, 500.0][random.random_range(0..4)],
                american: random.random_bool(0.8),
                on_futures: random.random_bool(0.2),
                slices,
                dividends: random.random_bool(0.3).then_some(dividend).into_iter().collect(),
            };
            let solved = solve(&[day], Vec::new(), Settings { vols: true, is_grid: false, level: Level::new() }, 1);
            for Forward { carry, error, .. } in solved.estimates[0].forwards.iter().flatten() {
                assert!(carry.expiry.forward > 0.0 && carry.expiry.forward.is_finite() && *error >= 0.0, "seed {seed}");
            }
        }
    }
}
