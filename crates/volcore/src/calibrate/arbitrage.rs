//! The check of any surface for static arbitrage, from its prices on a grid. It knows nothing of how they were made.
//!
//! Prices are undiscounted calls over the forward, and strikes are over the forward too.

const STRIKES: usize = 161;
/// The grid reaches this far past the quotes, in log-moneyness and in time.
const BEYOND: f64 = 1.2;
/// A share of the forward that is far below a tick, and above rounding.
pub const TOLERANCE: f64 = 1e-9;

/// The points of a grid that allow an arbitrage, and the number of all its points.
#[derive(Clone, Copy, Default)]
pub struct Violations {
    pub calendar: usize,
    pub butterfly: usize,
    pub checked: usize,
}

/// The log-moneyness and the times of a grid at, between and beyond the quotes, which are in order of `tau`.
/// Quotes without a vol are passed over.
pub fn grid(ks: &[f64], taus: &[f64], vols: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let mut expiries = taus.to_vec();
    expiries.dedup();
    let (Some(&first), Some(&last)) = (expiries.first(), expiries.last()) else { return Default::default() };
    let width = vols.iter().copied().reduce(f64::min).filter(|vol| vol.is_finite()).unwrap_or(1.0) * first.sqrt();
    let quoted = || ks.iter().zip(vols).filter(|(_, vol)| vol.is_finite()).map(|(&k, _)| k);
    let ends = [quoted().fold(-width, f64::min), quoted().fold(width, f64::max)];
    let [low, high] = ends.map(|end| (BEYOND * end / width).asinh());
    let across = (0..STRIKES).map(|index| width * (low + (high - low) * index as f64 / (STRIKES - 1) as f64).sinh());
    let between = [0.0].iter().chain(&expiries).zip(&expiries).flat_map(|(from, &to)| [0.5 * (from + to), to]);
    (across.collect(), between.chain([BEYOND * last]).collect())
}

/// For each inner strike: whether its call in `bodies` costs more than a mix of its neighbours in `wings`, or than
/// the one below. A missing price counts as an arbitrage.
pub fn butterflies(strikes: &[f64], wings: &[f64], bodies: &[f64]) -> impl Iterator<Item = bool> {
    strikes.windows(3).zip(wings.windows(3)).zip(bodies.iter().skip(1)).map(|((strikes, wings), &body)| {
        let share = (strikes[1] - strikes[0]) / (strikes[2] - strikes[0]).max(1e-300);
        let mix = (1.0 - share) * wings[0] + share * wings[2];
        let is_sound = body <= mix + TOLERANCE && body <= wings[0] + TOLERANCE;
        !is_sound
    })
}

/// Counts in `calls`, a row of strikes for each time. Where each expiry has its own future, no calendar spread counts.
pub fn count(strikes: &[f64], calls: &[f64], on_futures: bool) -> Violations {
    let rising = calls.iter().zip(calls.iter().skip(strikes.len())).map(|(near, far)| *near <= far + TOLERANCE);
    let rows = calls.chunks(strikes.len().max(1));
    Violations {
        calendar: if on_futures { 0 } else { rising.filter(|rises| !rises).count() },
        butterfly: rows.map(|row| butterflies(strikes, row, row).filter(|&found| found).count()).sum(),
        checked: calls.len(),
    }
}
