//! Which quotes to set aside, where the market's own bids and asks hold an arbitrage, as stale quotes do.
//!
//! Each bid that is above the `ceiling` is at odds with the one or two asks that span it, and the least credible of
//! them gives way. Then every quote that the rest leave room for is taken back. So a quote is set aside only if no
//! surface that is free of arbitrage passes through its spread and those of the quotes that stay.
//! Bounds have a vote too, since in a dead chain the one narrow quote is often the stale one.

use super::ceiling::{Breach, Ceiling, Place, Side};
use super::lognormal::Lognormal;
use super::shapes::Shape;
use super::{Expiry, Quote};
use crate::robust::median;
use std::f64::consts::E;

/// What it costs to set aside a bound, against a kept quote.
const BOUND_WORTH: f64 = 0.3;
/// How much more suspect the quotes are of an expiry whose variance is at odds with the others'.
const ODD_SUSPICION: f64 = 30.0;
/// The share by which an expiry's vol may be too high for a later one's, beyond their errors, before they are at odds.
const TOLERANCE: f64 = 0.03;
/// How far a price without a spread, such as a settlement, may be from the truth, in units of its noise.
const LONE_PRICE_SLACK: f64 = 2.0;

/// For each quote of each expiry, zero if it stays. Otherwise it is the arbitrage that it would open with
/// those that stay, as a share of the time value of the bid that is sold.
pub(super) fn excesses(expiries: &[Expiry], shapes: &[Shape]) -> Vec<Vec<f64>> {
    let mut book = Book::new(expiries);
    let breaches = book.breaches();
    if breaches.is_empty() {
        return book.excesses();
    }
    let agreeing = agreeing(expiries, shapes);
    // A side is the more suspect, the further it is beyond the smile.
    let oddness = |(expiry, row): Place, side: f64| {
        let quote = expiries[expiry].quotes[row];
        let (smile, vol) = (shapes[expiry].vol(quote.k), if side > 0.0 { quote.ask } else { quote.bid });
        let beyond = if side > 0.0 { smile / vol } else { vol / smile };
        beyond.clamp(1.0 / E, E) * if agreeing[expiry] { 1.0 } else { ODD_SUSPICION }
    };
    book.settle(breaches, oddness);
    book.excesses()
}

/// A quote's sides as prices.
struct Entry {
    bid: Option<Side>,
    ask: Option<Side>,
    is_bound: bool,
    stays: bool,
    excess: f64,
}

impl Entry {
    fn new(quote: &Quote, tau: f64, place: Place) -> Self {
        let (strike, is_bound) = (quote.k.exp(), quote.vol.is_nan());
        let mut entry = Self { bid: None, ask: None, is_bound, stays: true, excess: 0.0 };
        let slack = if quote.bid == quote.ask { (LONE_PRICE_SLACK * quote.noise).min(0.5 * quote.bid) } else { 0.0 };
        for (vol, side) in quote.sides() {
            let vol = vol + side * slack;
            let call = Lognormal::new(vol * tau.sqrt()).time_value(1.0, strike, quote.k) + (1.0 - strike).max(0.0);
            *(if side > 0.0 { &mut entry.ask } else { &mut entry.bid }) =
                Some(Side { strike, call, place: Some(place) });
        }
        entry
    }

    /// What it costs to set it aside.
    fn worth(&self) -> f64 {
        if self.is_bound { BOUND_WORTH } else { 1.0 }
    }
}

/// Each expiry's quotes, and its ceiling from those that stay.
struct Book {
    entries: Vec<Vec<Entry>>,
    ceilings: Vec<Ceiling>,
}

impl Book {
    fn new(expiries: &[Expiry]) -> Self {
        let entries = |(index, &Expiry { tau, quotes }): (usize, &Expiry)| {
            quotes.iter().enumerate().map(|(row, quote)| Entry::new(quote, tau, (index, row))).collect()
        };
        Self { entries: expiries.iter().enumerate().map(entries).collect(), ceilings: vec![] }
    }

    fn excesses(&self) -> Vec<Vec<f64>> {
        self.entries.iter().map(|entries| entries.iter().map(|entry| entry.excess).collect()).collect()
    }

    /// Sets aside quotes until no `breaches` are left, and then takes back those that there is room for.
    fn settle(&mut self, mut breaches: Vec<Breach>, oddness: impl Fn(Place, f64) -> f64 + Copy) {
        let mut aside = Vec::new();
        while !breaches.is_empty() {
            for (culprit, breach) in self.culprits(&breaches, oddness) {
                if breach.places().all(|place| self.entry(place).stays) {
                    self.entries[culprit.0][culprit.1].stays = false;
                    aside.push(culprit);
                }
            }
            breaches = self.breaches();
        }
        // Kept quotes come back first, and among equals those that held out longest.
        aside.reverse();
        aside.sort_by_key(|&place| self.entry(place).is_bound);
        aside.into_iter().for_each(|place| self.take_back(place));
    }

    fn entry(&self, (expiry, row): Place) -> &Entry {
        &self.entries[expiry][row]
    }

    fn staying(&self, expiry: usize) -> impl Iterator<Item = &Entry> {
        self.entries[expiry].iter().filter(|entry| entry.stays)
    }

    fn breaches_of(&self, expiry: usize, ceiling: &Ceiling) -> impl Iterator<Item = Breach> {
        self.staying(expiry).filter_map(|entry| ceiling.breach(entry.bid.as_ref()?))
    }

    /// Draws the ceilings anew, and gives the bids that are above them.
    fn breaches(&mut self) -> Vec<Breach> {
        let (mut ceilings, highest) = (Vec::with_capacity(self.entries.len()), Ceiling::new());
        for expiry in (0..self.entries.len()).rev() {
            let later = ceilings.last().unwrap_or(&highest);
            ceilings.push(later.lowered(self.staying(expiry).filter_map(|entry| entry.ask)));
        }
        ceilings.reverse();
        self.ceilings = ceilings;
        self.ceilings.iter().enumerate().flat_map(|(expiry, ceiling)| self.breaches_of(expiry, ceiling)).collect()
    }

    /// Each breach with the quote that is most suspect in it, the most suspect first. A side's suspicion is its
    /// `oddness`, times the worth of the quotes against it over that of those with it.
    fn culprits<'a>(&self, breaches: &'a [Breach], oddness: impl Fn(Place, f64) -> f64) -> Vec<(Place, &'a Breach)> {
        // For each ask, the worth of the bids that it stands in the way of.
        let mut blocked: Vec<_> = self.entries.iter().map(|entries| vec![0.0; entries.len()]).collect();
        for breach in breaches {
            let worth = breach.bid.place.map_or(0.0, |place| self.entry(place).worth());
            breach.asks.into_iter().flatten().for_each(|(expiry, row)| blocked[expiry][row] += worth);
        }
        let culprit = |breach: &'a Breach| {
            let (bid, asks) = (breach.bid.place?, breach.asks.into_iter().flatten());
            let later = (bid.0..self.entries.len()).flat_map(|expiry| self.staying(expiry));
            let opposition = opposition(&breach.bid, later.filter_map(|entry| Some((entry.ask?, entry.worth()))));
            let allies = asks.clone().map(|ask| blocked[ask.0][ask.1]).fold(self.entry(bid).worth(), f64::max);
            let of_ask =
                |ask: Place| (oddness(ask, 1.0) * blocked[ask.0][ask.1] / opposition.max(self.entry(ask).worth()), ask);
            let suspects = asks.map(of_ask).chain([(oddness(bid, -1.0) * opposition / allies, bid)]);
            Some((suspects.max_by(|one, other| one.0.total_cmp(&other.0))?, breach))
        };
        let mut culprits: Vec<_> = breaches.iter().filter_map(culprit).collect();
        culprits.sort_by(|one, other| other.0.0.total_cmp(&one.0.0));
        culprits.into_iter().map(|((_, place), breach)| (place, breach)).collect()
    }

    /// Takes a quote back, or else records the excess of the arbitrage that it would open.
    fn take_back(&mut self, (expiry, row): Place) {
        match self.ceilings_with(expiry, &self.entries[expiry][row]) {
            Ok(lowered) => {
                lowered.into_iter().for_each(|(earlier, ceiling)| self.ceilings[earlier] = ceiling);
                self.entries[expiry][row].stays = true;
            }
            Err(excess) => self.entries[expiry][row].excess = excess,
        }
    }

    /// The ceilings that one more quote of an expiry would change, or the excess of the arbitrage that it would open.
    fn ceilings_with(&self, expiry: usize, entry: &Entry) -> Result<Vec<(usize, Ceiling)>, f64> {
        if let Some(breach) = entry.bid.and_then(|bid| self.ceilings[expiry].breach(&bid)) {
            return Err(breach.excess);
        }
        let mut lowered = Vec::new();
        for earlier in (0..=expiry).rev() {
            let Some(ask) = entry.ask.filter(|ask| !self.ceilings[earlier].is_below(ask)) else { break };
            let ceiling = self.ceilings[earlier].lowered([ask].into_iter());
            if let Some(excess) = self.breaches_of(earlier, &ceiling).map(|breach| breach.excess).reduce(f64::max) {
                return Err(excess);
            }
            lowered.push((earlier, ceiling));
        }
        Ok(lowered)
    }
}

/// The least worth of the asks that would have to go for a bid to stay: those below a falling line through it.
fn opposition(bid: &Side, asks: impl Iterator<Item = (Side, f64)>) -> f64 {
    // The line starts as steep as the underlying allows. As it levels, it clears asks on the left and covers those on
    // the right.
    let steepest = (bid.call - 1.0) / bid.strike;
    let (mut below, mut changes) = (0.0, Vec::new());
    for (ask, worth) in asks {
        let (rise, run) = (ask.call - bid.call, ask.strike - bid.strike);
        let (at_first, at_last) = (rise < steepest * run, rise < 0.0);
        if at_first {
            below += worth;
        }
        if at_first != at_last {
            changes.push((rise / run, if at_last { worth } else { -worth }));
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
    use proptest::prelude::*;

    /// Three flat smiles, where `vol` gives the level at each place.
    fn smiles(vol: impl Fn(Place) -> f64) -> Vec<Vec<Quote>> {
        let quote = |place: Place| {
            let vol = vol(place);
            Quote { k: 0.02 * (place.1 as f64 - 10.0), vol, noise: 0.002, bid: vol - 0.002, ask: vol + 0.002 }
        };
        (0..3).map(|expiry| (0..21).map(|row| quote((expiry, row))).collect()).collect()
    }

    fn expiries(smiles: &[Vec<Quote>]) -> Vec<Expiry<'_>> {
        smiles.iter().zip([0.2, 0.3, 0.4]).map(|(quotes, tau)| Expiry { tau, quotes }).collect()
    }

    fn set_aside(smiles: &[Vec<Quote>]) -> Vec<Place> {
        let found = excesses(&expiries(smiles), &shapes::fit(&expiries(smiles)).unwrap());
        let places = (0..3).flat_map(|expiry| (0..21).map(move |row| (expiry, row)));
        places.filter(|&(expiry, row)| found[expiry][row] > 0.0).collect()
    }

    #[test]
    fn only_a_stale_quote_is_set_aside() {
        assert_eq!(set_aside(&smiles(|_| 0.3)), []);
        for stale in [0.15, 0.5] {
            for row in [0, 7, 20].into_iter().filter(|&row| stale > 0.3 || row == 7) {
                assert_eq!(set_aside(&smiles(|place| if place == (1, row) { stale } else { 0.3 })), [(1, row)]);
            }
        }
    }

    #[test]
    fn an_expiry_at_odds_with_the_others_is_set_aside_alone() {
        let places = set_aside(&smiles(|(expiry, _)| if expiry == 0 { 0.6 } else { 0.3 }));
        assert_eq!(places, (0..21).map(|row| (0, row)).collect::<Vec<_>>());
    }

    proptest! {
        #[test]
        fn what_stays_is_free_of_arbitrage_and_has_room_for_no_more(vols in prop::collection::vec(0.26..0.34, 63)) {
            let smiles = smiles(|(expiry, row)| vols[21 * expiry + row]);
            let (aside, mut book) = (set_aside(&smiles), Book::new(&expiries(&smiles)));
            aside.iter().for_each(|&(expiry, row)| book.entries[expiry][row].stays = false);
            prop_assert!(book.breaches().is_empty());
            for (expiry, row) in aside {
                book.entries[expiry][row].stays = true;
                prop_assert!(!book.breaches().is_empty());
                book.entries[expiry][row].stays = false;
            }
        }
    }
}
