//! The vols of American prices.

use super::american::{EarlyExercise, can_pay_for, ceiling, floor};
use super::smile::{self, Band, Quote};
use super::{Carry, Contract, Expiry, NoVol};
use crate::robust;
use crate::simd::{Level, MAX_LANES};

/// A secant step's own error is far below its length.
const LAST_STEP: f64 = 1e-3;
const MOST_ITERATIONS: usize = 40;
const HIGHEST_VOL: f64 = 20.0;
/// A bid this near to what exercise pays, as a share of the spot, may be nothing more.
const LEAST_TIME_VALUE: f64 = 5e-5;
/// Where a premium is worth more than this share of the vol, it is too uneven to interpolate.
const MOST_INTERPOLATED: f64 = 0.15;

/// An American vol, with its slope in the price's `gauge`.
#[derive(Clone, Copy)]
pub struct Implied {
    pub vol: f64,
    slope: f64,
}

/// The vols of one expiry's quotes, which are in order of strike. A quote whose bid is no more than exercise pays has
/// none, as it only bounds its vol from above.
///
/// The premium, in vol, changes smoothly across strikes. So where they are many, it is found for a few and interpolated.
pub fn bands(carry: &Carry, quotes: &[Quote], level: Level) -> Vec<Band> {
    let (european, matters, floor) = (smile::bands(&carry.expiry, quotes, level), can_pay_for(carry), floor(carry));
    let (mut bands, mut sides) = (european.clone(), [Vec::new(), Vec::new()]);
    for (index, &(contract, [bid, ..])) in quotes.iter().enumerate().filter(|(_, quote)| matters(quote.0)) {
        let floor = floor(contract);
        if floor > 0.0 && bid <= floor + LEAST_TIME_VALUE * carry.spot {
            bands[index] = Err(NoVol::BelowIntrinsic);
        } else {
            sides[usize::from(contract.is_call)].push(index);
        }
    }
    let count = sides[0].len() + sides[1].len();
    if count == 0 {
        return bands;
    }
    let vol = robust::median(european.iter().flatten().map(|band| band[1]));
    let steps = steps(carry, vol);
    let lattices = [steps / 8 * 2, steps].map(|steps| EarlyExercise::new(carry, steps, level));
    let solve_exactly = |indices: &[usize], bands: &mut [Band]| {
        let quotes: Vec<_> = indices.iter().map(|&index| quotes[index]).collect();
        indices.iter().zip(exact_bands(&lattices, carry, &quotes)).for_each(|(&index, band)| bands[index] = band);
    };
    if count <= MAX_LANES {
        solve_exactly(&sides.concat(), &mut bands);
        return bands;
    }
    let each = if sides.iter().any(Vec::is_empty) { MAX_LANES } else { MAX_LANES / 2 };
    let knots = sides.each_ref().map(|side| knots(quotes, side, each, carry.expiry.forward));
    solve_exactly(&knots.concat(), &mut bands);
    for (side, knots) in sides.iter_mut().zip(&knots) {
        let known: Vec<_> = knots.iter().map(|&knot| Knot::new(quotes[knot].0, european[knot], bands[knot])).collect();
        let mut knots = knots.iter().peekable();
        side.retain(|&index| {
            let is_open = knots.next_if_eq(&&index).is_none();
            let band = is_open.then(|| interpolate(&known, quotes[index].0, european[index].ok()?)).flatten();
            if let Some(band) = band {
                bands[index] = Ok(band);
            }
            is_open && band.is_none()
        });
    }
    solve_exactly(&sides.concat(), &mut bands);
    bands
}

/// Lattice steps that keep an implied vol within about 0.01 points. The premium grows with the carry to expiry, and
/// where that outruns the vol, exercise is decided in the first few steps.
fn steps(carry: &Carry, vol: f64) -> usize {
    let Expiry { tau, rate, .. } = carry.expiry;
    let borrow = carry.borrow;
    let pace = ((rate - borrow) / vol).powi(2) * tau;
    let gain = rate.abs().max(borrow.abs()) * tau;
    2 * (32.0 + (1500.0 * gain).min(150.0) + (30.0 * pace).min(1000.0)) as usize
}

/// Up to `count` of one side's quotes, from its first to its last, and closest together near the money.
fn knots(quotes: &[Quote], side: &[usize], count: usize, forward: f64) -> Vec<usize> {
    if side.len() <= count {
        return side.to_vec();
    }
    let place = |&index: &usize| {
        let strike = quotes[index].0.strike;
        let distance = (strike - forward) / (strike + forward);
        distance.signum() * (distance.abs() + 0.01).sqrt()
    };
    let (first, last) = (place(&side[0]), place(&side[side.len() - 1]));
    let mut next = 0;
    let knot = |knot: usize| {
        let wanted = first + (last - first) * knot as f64 / (count - 1) as f64;
        let at = side.partition_point(|index| place(index) < wanted).clamp(next, side.len() - (count - knot));
        next = at + 1;
        side[at]
    };
    (0..count).map(knot).collect()
}

/// A quote whose European and American vols are both known.
#[derive(Clone, Copy)]
struct Knot {
    strike: f64,
    /// The American vol over the European one. NaN if it is of no use to its neighbours.
    ratio: f64,
    european: f64,
    /// The slope of the American vol in the European one.
    slope: f64,
}

impl Knot {
    fn new(contract: Contract, european: Band, american: Band) -> Self {
        let [european, american] = [european, american].map(|band| band.unwrap_or([f64::NAN; 3]));
        let ratio = Some(american[1] / european[1]).filter(|ratio| 1.0 - ratio < MOST_INTERPOLATED).unwrap_or(f64::NAN);
        let slope = Some((american[2] - american[1]) / (european[2] - european[1])).filter(|slope| slope.is_finite());
        Self { strike: contract.strike, ratio, european: european[1], slope: slope.unwrap_or(ratio) }
    }
}

/// The American vols of a quote among knots, by a cubic through the nearest. None if they cannot vouch for it.
fn interpolate(knots: &[Knot], contract: Contract, european: [f64; 3]) -> Option<[f64; 3]> {
    let after = knots.partition_point(|knot| knot.strike < contract.strike).clamp(2, knots.len() - 2);
    let near = &knots[after - 2..after + 2];
    let (mut ratio, mut usual) = (0.0, 0.0);
    for (index, knot) in near.iter().enumerate() {
        let others = (1..4).map(|offset| near[(index + offset) % 4].strike);
        let [above, below] = others.fold([1.0; 2], |[a, b], at| [a * (contract.strike - at), b * (knot.strike - at)]);
        (ratio, usual) = (ratio + above / below * knot.ratio, usual + above / below * knot.european);
    }
    let slope = 0.5 * (near[1].slope + near[2].slope);
    let is_sound = ratio.is_finite() && ((european[1] - usual) * (slope - ratio)).abs() < 1e-3 * usual;
    is_sound.then(|| european.map(|vol| ratio.min(1.0) * usual + slope * (vol - usual)))
}

fn exact_bands(lattices: &[EarlyExercise], carry: &Carry, quotes: &[Quote]) -> Vec<Band> {
    let mids: Vec<_> = quotes.iter().map(|&(contract, [_, mid, _])| (contract, mid)).collect();
    let prices: Vec<_> = quotes.iter().flat_map(|&(contract, prices)| prices.map(|price| (contract, price))).collect();
    let gauges = gauge(carry, &prices, lattices[0].level);
    let band = |(mid, gauges): (Result<Implied, NoVol>, &[f64])| {
        let Implied { vol, slope } = mid?;
        Ok([0, 1, 2].map(|side| {
            Some(vol + slope * (gauges[side] - gauges[1]))
                .filter(|vol| (0.0..HIGHEST_VOL).contains(vol))
                .unwrap_or(f64::NAN)
        }))
    };
    solve(lattices, carry, &mids).into_iter().zip(gauges.chunks_exact(3)).map(band).collect()
}

/// A measure of American prices that is nearly linear in their vols: the vol of an undiscounted European option that
/// is as far in the money as the American one is today or at the expiry, whichever is more.
fn gauge(carry: &Carry, quotes: &[(Contract, f64)], level: Level) -> Vec<f64> {
    let (Expiry { tau, forward, .. }, discount) = (carry.expiry, carry.expiry.discount().min(1.0));
    let scaled = |&(contract, price): &(Contract, f64)| {
        let [today, at_expiry] = [carry.spot - contract.strike, discount * (forward - contract.strike)];
        let underlying = contract.strike + if contract.is_call { today.max(at_expiry) } else { today.min(at_expiry) };
        (Contract { strike: contract.strike / underlying, ..contract }, price / underlying)
    };
    let scaled: Vec<_> = quotes.iter().map(scaled).collect();
    let vols = smile::implied_vols(&Expiry { tau, rate: 0.0, forward: 1.0 }, &scaled, level).into_iter();
    vols.map(|vol| vol.unwrap_or_else(|reason| if reason == NoVol::AboveMaximum { HIGHEST_VOL } else { 0.0 })).collect()
}

/// The vol of each price, by safeguarded secant steps from the European vol, which is an upper bound. The `lattices`
/// grow finer, and each starts from where the one before ended, so the dearest is mostly needed only once.
pub fn solve(lattices: &[EarlyExercise], carry: &Carry, quotes: &[(Contract, f64)]) -> Vec<Result<Implied, NoVol>> {
    let (matters, level) = (can_pay_for(carry), lattices[0].level);
    let (european, targets) = (smile::implied_vols(&carry.expiry, quotes, level), gauge(carry, quotes, level));
    let (mut results, mut searches) = (Vec::with_capacity(quotes.len()), Vec::with_capacity(quotes.len()));
    for (index, &(contract, price)) in quotes.iter().enumerate() {
        let highest = match european[index] {
            _ if price <= contract.payoff(carry.spot) => Err(NoVol::BelowIntrinsic),
            Err(NoVol::AboveMaximum) if price < ceiling(carry, contract) && matters(contract) => Ok(HIGHEST_VOL),
            vol => vol,
        };
        if let (Ok(highest), true) = (highest, matters(contract)) {
            let (target, vol) = (targets[index], highest.min(2.0 * targets[index]).max(1e-4));
            let bracket = (0.0, highest * 1.001);
            searches.push(Search { index, target, vol, bracket, last: None, slope: None });
            results.push(Err(NoVol::Undetermined));
        } else {
            results.push(highest.map(|vol| Implied { vol, slope: 1.0 }));
        }
    }
    for exercise in lattices {
        let mut open = searches.clone();
        for search in &mut open {
            if let Ok(Implied { vol, slope }) = std::mem::replace(&mut results[search.index], Err(NoVol::Undetermined))
            {
                (search.vol, search.slope) = (vol, Some(slope));
            }
        }
        for _ in 0..MOST_ITERATIONS {
            if open.is_empty() {
                break;
            }
            let mut options: Vec<_> = open.iter().map(|search| (quotes[search.index].0, search.vol)).collect();
            let european = smile::prices(&carry.expiry, &options, level).into_iter().map(|option| option.price);
            let prices = exercise.with_premiums(carry, &options, european);
            options.iter_mut().zip(prices).for_each(|(option, price)| option.1 = price);
            let mut gauges = gauge(carry, &options, level).into_iter();
            open.retain_mut(|search| {
                let found = gauges.next().and_then(|gauge| search.advance(gauge));
                if let Some(slope) = found {
                    results[search.index] = Ok(Implied { vol: search.vol, slope });
                }
                found.is_none() && search.bracket.1 > 1e-4
            });
        }
    }
    results
}

/// The search for the vol at which a price's gauge is the `target`.
#[derive(Clone)]
struct Search {
    index: usize,
    target: f64,
    vol: f64,
    bracket: (f64, f64),
    /// The vol tried before this one, and its gauge.
    last: Option<(f64, f64)>,
    /// The vol's slope in the gauge, if a coarser lattice has found it.
    slope: Option<f64>,
}

impl Search {
    /// Moves on, given the gauge at the current vol. Once it has converged, returns the vol's slope in the gauge.
    fn advance(&mut self, gauge: f64) -> Option<f64> {
        let (vol, gap) = (self.vol, self.target - gauge);
        *(if gap > 0.0 { &mut self.bracket.0 } else { &mut self.bracket.1 }) = vol;
        let (last_vol, last_gauge) = self.last.unwrap_or((0.0, 0.0));
        let tolerance = LAST_STEP * if self.last.is_some() || self.slope.is_some() { 1.0 } else { 0.2 };
        let slope = self.slope.take().unwrap_or((vol - last_vol) / (gauge - last_gauge));
        let next = vol + slope * gap;
        let is_inside = self.bracket.0 <= next && next <= self.bracket.1 && slope > 0.0;
        self.vol = if is_inside { next } else { 0.5 * (self.bracket.0 + self.bracket.1) };
        self.last = Some((vol, gauge));
        let has_converged = (self.vol - vol).abs() < tolerance * if is_inside { 1.0 } else { 0.05 };
        let slope = if slope > 0.0 { slope.min(100.0) } else { 1.0 };
        (has_converged && gap.abs() < 3.0 * LAST_STEP).then_some(slope)
    }
}
