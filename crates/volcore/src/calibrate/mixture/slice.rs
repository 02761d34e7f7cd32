//! One expiry's part of the objective: its quotes, and a faint pull toward its guide.

use super::Quote;
use super::grid::{Grid, NEGLIGIBLE, Price};
use super::guide::Guide;
use super::lognormal::{LANES, Lognormal, time_values};
use crate::calibrate::envelope::Envelope;
use crate::pricing::black;

/// The least deviation of the smile from its guide, as a share of the vol, and that of a tail, as a share of its price.
const GUIDE_NOISE: f64 = 0.05;
const TAIL_NOISE: f64 = 2.0;
/// The correlation of those deviations at neighbouring nodes, which keeps the fit from denting at one quote.
const PERSISTENCE: f64 = 0.75;
/// A bid or an ask begins to push this far inside the spread, and has this noise. Both are shares of its `edge`.
const MARGIN: f64 = 0.12;
const SIDE_NOISE: f64 = 0.08;
/// The least noise of a mid, as a share of the noise stated for it.
const LEAST_SCATTER: f64 = 0.8;
/// The weight of a bound against a kept quote.
const BOUND_WEIGHT: f64 = 0.01;
/// A bound that is this many times above or below the guide, between other quotes, will never be reached.
const CLEAR: f64 = 1.15;

/// A time value that a price is drawn to, and the precision of that.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub value: f64,
    pub precision: f64,
}

/// A quote in the objective. The mid always pulls, and the bid and the ask only when the price is beyond them.
#[derive(Clone)]
pub(super) struct Row {
    pub price: Price,
    mid: Target,
    pub bid: Target,
    pub ask: Target,
    /// The place among its expiry's quotes of one that is kept and has sides, and the time values at those.
    spread: Option<(usize, [f64; 2])>,
}

impl Row {
    /// The side that a price is beyond.
    fn broken_side(&self, price: f64) -> Option<Target> {
        if price < self.bid.value { Some(self.bid) } else { Some(self.ask).filter(|ask| price > ask.value) }
    }

    /// The square of the distance outside the spread, in the noise of that side.
    fn excess(&self, values: &[f64]) -> f64 {
        let price = self.price.at(values);
        let distance =
            |side: Target| ((price - side.value).abs() * side.precision.sqrt() - MARGIN / SIDE_NOISE).max(0.0);
        self.broken_side(price).map_or(0.0, |side| distance(side).powi(2))
    }

    fn cost(&self, values: &[f64]) -> f64 {
        let price = self.price.at(values);
        let square = |target: Target| target.precision * (price - target.value).powi(2);
        square(self.mid) + self.broken_side(price).map_or(0.0, square)
    }
}

/// Normal equations.
#[derive(Clone)]
pub(super) struct Normal {
    pub matrix: Envelope,
    pub right: Vec<f64>,
}

impl Normal {
    /// Adds the square of a price's distance from a target, for unknowns that begin at `offset`.
    pub fn add(&mut self, offset: usize, price: &Price, target: Target) {
        let (first, precision) = (offset + price.first, target.precision);
        self.matrix.add_square(first, price.slopes(), precision);
        let pull = precision * (target.value - price.constant);
        self.right[first..].iter_mut().zip(price.slopes()).for_each(|(sum, slope)| *sum += pull * slope);
    }
}

#[derive(Clone)]
pub(super) struct Slice {
    pub grid: Grid,
    pub rows: Vec<Row>,
    /// The pulls toward the guide and the mids.
    pub normal: Normal,
    /// The greatest of its quotes' pressures.
    pub pressure: f64,
    /// The discrete variable's time value at each node, once it is solved for.
    pub values: Vec<f64>,
}

impl Slice {
    /// The slice of a guide on a grid. `floor` gives the least time value that earlier expiries leave to the tails,
    /// and `pressures` a factor for the weight of each quote's sides.
    pub fn new(guide: &Guide, grid: Grid, pressures: &[f64], floor: impl Fn(f64) -> f64) -> Self {
        let (size, pulls, rows) = (grid.nodes.len(), pulls(guide, &grid, floor), rows(guide, &grid, pressures));
        let mut firsts: Vec<_> = (0..size).map(|node| node.saturating_sub(2)).collect();
        for price in pulls.iter().map(|pull| &pull.0).chain(rows.iter().map(|row| &row.price)) {
            let reached = &mut firsts[price.first..price.first + price.slopes().len()];
            reached.iter_mut().for_each(|first| *first = price.first.min(*first));
        }
        let mut normal = Normal { matrix: Envelope::new(firsts.into_iter()), right: vec![0.0; size] };
        pulls.iter().for_each(|(price, target)| normal.add(0, price, *target));
        rows.iter().filter(|row| row.mid.precision > 0.0).for_each(|row| normal.add(0, &row.price, row.mid));
        // No price depends on the two ends, so this holds them at zero.
        [0, size - 1].into_iter().for_each(|end| normal.matrix.add(end, end, 1.0));
        Self { grid, rows, normal, pressure: greatest(pressures), values: vec![] }
    }

    /// The same slice under other pressures. It keeps its values, from which the solver starts.
    pub fn pressed(self, guide: &Guide, pressures: &[f64]) -> Self {
        Self { rows: rows(guide, &self.grid, pressures), pressure: greatest(pressures), ..self }
    }

    /// How badly the fit misses the spreads: about the number of kept quotes that are well outside theirs.
    pub fn misses(&self, values: &[f64]) -> f64 {
        self.rows.iter().filter(|row| row.mid.precision > 0.0).map(|row| row.excess(values).ln_1p()).sum()
    }

    /// The place of each kept quote that the fit misses, and the distance in spreads.
    pub fn outside(&self, values: &[f64]) -> Vec<(usize, f64)> {
        let missed = |row: &Row| {
            let ((place, [bid, ask]), price) = (row.spread?, row.price.at(values));
            let miss = (bid - price).max(price - ask);
            (miss > 0.0).then_some((place, miss / (ask - bid)))
        };
        self.rows.iter().filter_map(missed).collect()
    }

    /// The quotes' part of the objective.
    pub fn cost(&self, values: &[f64]) -> f64 {
        self.rows.iter().map(|row| row.cost(values)).sum()
    }
}

fn greatest(pressures: &[f64]) -> f64 {
    pressures.iter().copied().fold(1.0, f64::max)
}

/// The guide's pull at each inner node, on the part of the deviation from it that the node before does not explain.
fn pulls(guide: &Guide, grid: &Grid, floor: impl Fn(f64) -> f64) -> Vec<(Price, Target)> {
    let mut pulls = Vec::with_capacity(grid.nodes.len());
    let mut before: Option<(Price, f64, f64)> = None;
    for node in 1..grid.nodes.len() - 1 {
        let (k, strike) = (grid.ks[node], grid.nodes[node]);
        let least = if guide.is_quoted_around(k) { 0.0 } else { floor(k) };
        let on_smile = guide.covers(k).then(|| {
            let deviation = guide.deviation(k);
            let noise = (GUIDE_NOISE + guide.error(k)) * deviation * black::time_value_slope(k, deviation);
            (Lognormal::new(deviation).time_value(1.0, strike, k), noise)
        });
        let (value, noise) = on_smile.filter(|smile| smile.0 >= least).unwrap_or_else(|| {
            let value = guide.time_value(k).max(least);
            (value, TAIL_NOISE * value)
        });
        let (price, noise) = (grid.price(k, strike), noise + NEGLIGIBLE * strike.min(1.0));
        let (earlier, earlier_value, share, unexplained) = match &before {
            Some((price, value, its_noise)) => {
                (price, *value, PERSISTENCE * noise / its_noise, 1.0 - PERSISTENCE.powi(2))
            }
            None => (&price, 0.0, 0.0, 1.0),
        };
        let target = Target { value: value - share * earlier_value, precision: 1.0 / (unexplained * noise * noise) };
        pulls.push((price.less(earlier, share), target));
        before = Some((price, value, noise));
    }
    pulls
}

/// A row for each quote that can matter.
fn rows(guide: &Guide, grid: &Grid, pressures: &[f64]) -> Vec<Row> {
    let (quotes, root) = (guide.expiry.quotes, guide.expiry.tau.sqrt());
    let row = |(place, quote): (usize, &Quote)| {
        let (trust, pressure) = (guide.trust[place], pressures[place]);
        let (k, strike, guided) = (quote.k, quote.k.exp(), guide.deviation(quote.k));
        let is_clear = |(vol, side): (f64, f64)| (vol * root / guided).powi(side as i32) > CLEAR;
        if quote.vol.is_nan() && guide.is_quoted_around(k) && quote.sides().all(is_clear) {
            return None;
        }
        // Each side is priced at its own vol, and where it begins to push.
        let inside = |vol: f64, side: f64| vol - side * MARGIN * quote.edge(vol);
        let mut deviations = [guided; LANES];
        let vols = [quote.bid, quote.ask, inside(quote.bid, -1.0), inside(quote.ask, 1.0), quote.vol];
        deviations.iter_mut().zip(vols).for_each(|(deviation, vol)| *deviation = vol * root);
        let [values, vegas] = time_values(&[1.0; LANES], strike, &[k; LANES], &deviations, guide.level);
        let [at_bid, at_ask, inside_bid, inside_ask, mid_value, ..] = values;
        let [bid_vega, ask_vega, _, _, mid_vega, least_vega, ..] = vegas;
        // A quote that is far too low has next to no vega, which must not make it look exact.
        let precision = |vega: f64, noise: f64| (vega.max(least_vega) * noise * root + NEGLIGIBLE).powi(-2);
        let unseen = |value: f64| Target { value, precision: 0.0 };
        let (mut mid, mut bid, mut ask) = (unseen(0.0), unseen(-1.0), unseen(2.0));
        if quote.vol.is_finite() {
            let precision = trust * precision(mid_vega, quote.noise * guide.scatter().max(LEAST_SCATTER));
            mid = Target { value: mid_value, precision };
        }
        // Where mids scatter beyond their spreads, bids and asks mean less too.
        let standing = if quote.vol.is_finite() { guide.scatter().max(1.0).powi(-2) } else { BOUND_WEIGHT };
        // A quote that is pressed for lies near the fit, and so is no outlier.
        let standing = if pressure > 1.0 { pressure } else { standing * trust * trust };
        let mut spread = [0.0, 1.0];
        for (vol, side) in quote.sides() {
            let (end, edge) = (usize::from(side > 0.0), quote.edge(vol));
            let (value, vega) = [(inside_bid, bid_vega), (inside_ask, ask_vega)][end];
            // A locked market is not exact.
            let half_spread = edge.max(if quote.vol.is_finite() { quote.noise.min(0.01 * vol) } else { 0.01 * vol });
            let target = Target { value, precision: standing * precision(vega, SIDE_NOISE * half_spread) };
            *(if side > 0.0 { &mut ask } else { &mut bid }) = target;
            spread[end] = [at_bid, at_ask][end];
        }
        let spread = (quote.vol.is_finite() && quote.sides().next().is_some()).then_some((place, spread));
        // An ask alone, far above the guide, will never be reached.
        let is_idle = quote.centre().is_none() && quote.bid == 0.0 && ask.value > 30.0 * guide.time_value(k);
        let is_on_grid = grid.ks[0] < k && k < grid.ks[grid.ks.len() - 1];
        (is_on_grid && !is_idle && !quote.is_blank()).then(|| Row {
            price: grid.price(k, strike),
            mid,
            bid,
            ask,
            spread,
        })
    };
    let mut rows = Vec::with_capacity(quotes.len());
    rows.extend(quotes.iter().enumerate().filter_map(row));
    rows
}
