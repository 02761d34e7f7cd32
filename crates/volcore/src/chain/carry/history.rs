//! What earlier days tell of the dividends to come.
//!
//! Only a dividend that a day's own quotes showed counts as seen. So no day depends on what was foretold to another,
//! and days can be solved in any order, on any number of threads.

use super::dividends::SPECIAL;
use super::priors::QUARTER;
use crate::chain::Day;
use crate::pricing::Dividend;
use crate::robust::median;

/// The latest sightings that count, and how old, in years, they may be.
const SIGHTINGS: usize = 5;
const MEMORY: f64 = 0.6;

/// A dividend that one day's quotes showed beyond doubt.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub underlying: u32,
    /// That day, on the clock of `Day::time`.
    pub seen: f64,
    /// Timed from that day.
    pub dividend: Dividend,
}

/// Sightings in order of underlying and day.
pub struct History(Vec<Sighting>);

impl History {
    pub fn new(mut sightings: Vec<Sighting>) -> Self {
        let order = |a: &Sighting, b: &Sighting| a.underlying.cmp(&b.underlying).then(a.seen.total_cmp(&b.seen));
        sightings.sort_by(|a, b| order(a, b).then(a.dividend.time.total_cmp(&b.dividend.time)));
        Self(sightings)
    }

    /// The next dividend that the days before this one foretell: the last that they saw, or its quarterly successor.
    pub fn foretell(&self, day: &Day) -> Option<Dividend> {
        let end = self.0.partition_point(|sighting| (sighting.underlying, sighting.seen) < (day.underlying, day.time));
        let is_recent =
            |sighting: &&Sighting| sighting.underlying == day.underlying && sighting.seen > day.time - MEMORY;
        let from_today = |sighting: &Sighting| Dividend {
            time: sighting.seen + sighting.dividend.time - day.time,
            ..sighting.dividend
        };
        let recent = self.0[..end].iter().rev().take(SIGHTINGS).take_while(is_recent).map(from_today);
        let recent: Vec<_> = recent.filter(|seen| seen.time > 0.0 || seen.amount < SPECIAL * day.spot).collect();
        let latest = recent.first()?.time;
        let time = median(recent.iter().map(|seen| seen.time + ((latest - seen.time) / QUARTER).round() * QUARTER));
        let amount = median(recent.iter().map(|seen| seen.amount));
        Some(Dividend { time: if time > 0.0 { time } else { time.rem_euclid(QUARTER) }, amount })
    }
}
