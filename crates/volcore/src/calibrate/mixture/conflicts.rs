//! Which quotes to give up, where the market itself holds an arbitrage at its bids and asks.
//!
//! The highest call prices that the asks allow are the convex hull of an expiry's asks and those of all later ones.
//! The quotes are free of arbitrage just if no bid is above that. Each bid that is conflicts with the one or two asks
//! that span it, and the least credible of them gives way.

use super::lognormal::Lognormal;
use super::shapes::Shape;
use super::{Expiry, Quote};
use crate::parallel;
use crate::pricing::black;
use crate::robust::median;
use std::collections::{HashMap, HashSet};

const MOST_ROUNDS: usize = 50;
/// The share of its `edge` by which each side is moved into the spread, since no smooth surface just touches it.
const ROOM: f64 = 0.15;
/// What it costs to give up a bound, against a kept quote.
const BOUND_WORTH: f64 = 0.3;
/// How much more suspect the quotes are of an expiry whose variance is at odds with the others'.
const ODD_SUSPICION: f64 = 30.0;
/// A share of the vol. An arbitrage smaller than this may be noise, which the quotes then share.
const TOLERANCE: f64 = 0.03;

/// The expiry and the row of a quote.
type Place = (usize, usize);

/// A bid or an ask as the price of a call.
#[derive(Clone, Copy)]
struct Side {
    strike: f64,
    call: f64,
    /// What it costs to give the quote up.
    worth: f64,
    /// Its quote, which the underlying itself, a call struck at zero, lacks.
    place: Option<Place>,
}

/// A bid that is `excess` above the asks that span it.
struct Conflict {
    excess: f64,
    bid: Side,
    asks: [Option<Side>; 2],
    /// The least worth of asks that would have to go for the bid to stay.
    opposition: f64,
}

impl Conflict {
    /// The place and the worth of each ask that is a quote.
    fn asks(&self) -> impl Iterator<Item = (Place, f64)> {
        self.asks.into_iter().flatten().filter_map(|ask| Some((ask.place?, ask.worth)))
    }
}

/// For each expiry that had to give way, its quotes without those in arbitrage with more credible ones.
pub(super) fn resolved(expiries: &[Expiry], shapes: &[Shape], threads: usize) -> Vec<Option<Vec<Quote>>> {
    let mut sides = parallel::map(threads, expiries.iter().enumerate(), |(index, expiry)| sides(index, expiry));
    let (mut changed, mut agreement) = (vec![None::<Vec<Quote>>; expiries.len()], None);
    for _ in 0..MOST_ROUNDS {
        let conflicts = conflicts(&sides);
        if conflicts.is_empty() {
            break;
        }
        let agreeing = agreement.get_or_insert_with(|| agreeing(expiries, shapes));
        // For each ask, the worth of the bids that it stands in the way of.
        let mut blocked: HashMap<Place, f64> = HashMap::new();
        for conflict in &conflicts {
            conflict.asks().for_each(|(place, _)| *blocked.entry(place).or_default() += conflict.bid.worth);
        }
        // A side is the more suspect, the more it is outweighed by the other and the further it is beyond the smile.
        let suspicion = |(expiry, row): Place, side: f64, outweighed: f64| {
            let quote = expiries[expiry].quotes[row];
            let beyond = side * (shapes[expiry].vol(quote.k) / if side > 0.0 { quote.ask } else { quote.bid }).ln();
            let odd = if agreeing[expiry] { 1.0 } else { ODD_SUSPICION };
            (odd * outweighed * beyond.clamp(-1.0, 1.0).exp(), (expiry, row))
        };
        let culprit = |conflict: &Conflict| {
            let allies = conflict.asks().map(|(place, _)| blocked[&place]).fold(conflict.bid.worth, f64::max);
            let bid = conflict.bid.place.map(|place| suspicion(place, -1.0, conflict.opposition / allies));
            let ask =
                |(place, worth): (Place, f64)| suspicion(place, 1.0, blocked[&place] / conflict.opposition.max(worth));
            conflict.asks().map(ask).chain(bid).max_by(|one, other| one.0.total_cmp(&other.0))
        };
        let mut culprits: Vec<_> =
            conflicts.iter().filter_map(|conflict| Some((culprit(conflict)?, conflict))).collect();
        culprits.sort_by(|one, other| other.0.0.total_cmp(&one.0.0));
        let mut gone = HashSet::new();
        for ((_, (expiry, row)), conflict) in culprits {
            if conflict.asks().map(|ask| ask.0).chain(conflict.bid.place).all(|place| !gone.contains(&place)) {
                gone.insert((expiry, row));
                let quotes = changed[expiry].get_or_insert_with(|| expiries[expiry].quotes.to_vec());
                quotes[row] = given_up(quotes[row], expiries[expiry].tau, conflict.excess);
                sides[expiry].iter_mut().for_each(|sides| sides.retain(|side| side.place != Some((expiry, row))));
            }
        }
    }
    changed
}

/// The bids and the asks of the expiry at an index.
fn sides(index: usize, &Expiry { tau, quotes }: &Expiry) -> [Vec<Side>; 2] {
    let mut sides = [Vec::with_capacity(quotes.len()), Vec::with_capacity(quotes.len())];
    for (row, quote) in quotes.iter().enumerate() {
        let (strike, worth) = (quote.k.exp(), if quote.vol.is_finite() { 1.0 } else { BOUND_WORTH });
        for (vol, side) in quote.sides() {
            let deviation = (vol - side * ROOM * quote.edge(vol)) * tau.sqrt();
            let call = Lognormal::new(deviation).time_value(1.0, strike, quote.k) + (1.0 - strike).max(0.0);
            sides[usize::from(side > 0.0)].push(Side { strike, call, worth, place: Some((index, row)) });
        }
    }
    sides
}

fn conflicts(sides: &[[Vec<Side>; 2]]) -> Vec<Conflict> {
    let between = |from: &Side, to: &Side, strike: f64| {
        from.call + (to.call - from.call) * (strike - from.strike) / (to.strike - from.strike).max(1e-300)
    };
    let (mut hull, mut merged, mut conflicts) =
        (vec![Side { strike: 0.0, call: 1.0, worth: f64::INFINITY, place: None }], vec![], vec![]);
    for (expiry, [bids, asks]) in sides.iter().enumerate().rev() {
        merged.extend(hull.drain(..).chain(asks.iter().copied()));
        merged.sort_by(|one: &Side, other| one.strike.total_cmp(&other.strike));
        for ask in merged.drain(..) {
            // A call is worth no more than one struck lower.
            if hull.last().is_none_or(|last| ask.call < last.call) {
                while let [.., from, middle] = &hull[..]
                    && middle.call >= between(from, &ask, middle.strike)
                {
                    hull.pop();
                }
                hull.push(ask);
            }
        }
        for bid in bids {
            let above = hull.partition_point(|ask| ask.strike <= bid.strike);
            let (from, to) = (&hull[above - 1], hull.get(above).filter(|_| hull[above - 1].strike < bid.strike));
            let excess = bid.call - to.map_or(from.call, |to| between(from, to, bid.strike));
            if excess > 1e-12 {
                let opposition = opposition(bid, sides[expiry..].iter().flat_map(|[_, asks]| asks));
                conflicts.push(Conflict { excess, bid: *bid, asks: [Some(*from), to.copied()], opposition });
            }
        }
    }
    conflicts
}

/// The least worth of the asks that lie below a falling line through a bid.
fn opposition<'a>(bid: &Side, asks: impl Iterator<Item = &'a Side>) -> f64 {
    // The line starts as steep as the underlying allows. As it levels, it clears asks on the left and covers those on
    // the right.
    let steepest = (bid.call - 1.0) / bid.strike;
    let (mut below, mut changes) = (0.0, Vec::new());
    for ask in asks {
        let (rise, run) = (ask.call - bid.call, ask.strike - bid.strike);
        let (at_first, at_last) = (rise < steepest * run, rise < 0.0);
        if at_first {
            below += ask.worth;
        }
        if at_first != at_last {
            changes.push((rise / run, if at_last { ask.worth } else { -ask.worth }));
        }
    }
    // Only where clearing and covering overlap does their order matter.
    let first_covered = changes.iter().filter(|change| change.1 > 0.0).fold(0.0, |first, change| change.0.min(first));
    let last_cleared = changes.iter().filter(|change| change.1 < 0.0).fold(steepest, |last, change| change.0.max(last));
    below += changes.iter().filter(|change| change.0 < first_covered).map(|change| change.1).sum::<f64>();
    changes.retain(|change| (first_covered..=last_cleared).contains(&change.0));
    changes.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
    let worths = changes.iter().scan(below, |below, change| {
        *below += change.1;
        Some(*below)
    });
    worths.fold(below, f64::min).max(0.0)
}

/// What is left of a quote that gives way by `excess` in price. A narrow one keeps its mid if that is slight.
fn given_up(quote: Quote, tau: f64, excess: f64) -> Quote {
    let deviation = quote.vol * tau.sqrt();
    let is_slight = excess < TOLERANCE * deviation * black::time_value_slope(quote.k, deviation);
    Quote { vol: if is_slight { quote.vol } else { f64::NAN }, bid: 0.0, ask: f64::INFINITY, ..quote }
}

/// For each expiry, whether it is among the best quoted set whose variance at the money grows with time. A tie goes
/// to those nearest the median vol.
fn agreeing(expiries: &[Expiry], shapes: &[Shape]) -> Vec<bool> {
    let vols: Vec<_> = shapes.iter().map(|shape| shape.vol(0.0)).collect();
    let errors: Vec<_> = shapes.iter().map(|shape| shape.variance(0.0).sqrt()).collect();
    let (usual, deviation) = (median(vols.iter().copied()), |index: usize| vols[index] * expiries[index].tau.sqrt());
    // For each expiry: the worth of the best chain that ends at it, and the expiry before it in that chain.
    let mut chains: Vec<(f64, Option<usize>)> = Vec::new();
    for (index, expiry) in expiries.iter().enumerate() {
        let agrees = |&earlier: &usize| {
            deviation(earlier) <= deviation(index) * (1.0 + TOLERANCE + 4.0 * (errors[earlier] + errors[index]))
        };
        let before = (0..index).filter(agrees).max_by(|&one, &other| chains[one].0.total_cmp(&chains[other].0));
        let kept = expiry.quotes.iter().filter(|quote| quote.vol.is_finite()).count();
        let worth = (0.1 + kept as f64).sqrt() - 0.01 * (vols[index] / usual).ln().abs();
        chains.push((worth + before.map_or(0.0, |earlier| chains[earlier].0), before));
    }
    let last = (0..chains.len()).max_by(|&one, &other| chains[one].0.total_cmp(&chains[other].0));
    let mut agreeing = vec![false; chains.len()];
    std::iter::successors(last, |&index| chains[index].1).for_each(|index| agreeing[index] = true);
    agreeing
}

#[cfg(test)]
mod tests {
    use super::super::shapes;
    use super::*;

    /// The places of the quotes that give way, in three flat smiles where `vol` gives the level at each place.
    fn given_way(vol: impl Fn(Place) -> f64) -> Vec<Place> {
        let quote = |place: Place| {
            let vol = vol(place);
            Quote { k: 0.02 * (place.1 as f64 - 10.0), vol, noise: 0.002, bid: vol - 0.002, ask: vol + 0.002 }
        };
        let quotes: Vec<Vec<_>> = (0..3).map(|expiry| (0..21).map(|row| quote((expiry, row))).collect()).collect();
        let expiries: Vec<_> = quotes.iter().zip([0.2, 0.3, 0.4]).map(|(quotes, tau)| Expiry { tau, quotes }).collect();
        let left = resolved(&expiries, &shapes::fit(&expiries).unwrap(), 1);
        let places = (0..3).flat_map(|expiry| (0..21).map(move |row| (expiry, row)));
        places.filter(|&(expiry, row)| left[expiry].as_ref().is_some_and(|left| left[row].bid == 0.0)).collect()
    }

    #[test]
    fn only_a_stale_quote_gives_way() {
        assert_eq!(given_way(|_| 0.3), []);
        for stale in [0.15, 0.5] {
            assert_eq!(given_way(|place| if place == (1, 7) { stale } else { 0.3 }), [(1, 7)]);
        }
    }

    #[test]
    fn an_expiry_at_odds_with_the_others_gives_way_alone() {
        let places = given_way(|(expiry, _)| if expiry == 0 { 0.6 } else { 0.3 });
        assert_eq!(places, (0..21).map(|row| (0, row)).collect::<Vec<_>>());
    }
}
