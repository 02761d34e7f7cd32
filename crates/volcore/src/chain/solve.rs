//! Many days at once, with their results in flat columns.

use super::carry::{History, estimate};
use super::{Day, Estimate, Judged, Relics, Settings, Sighting, cut, digest, judge};
use crate::parallel;
use crate::pricing::{Carry, Dividend};
use fearless_simd::dispatch;

pub struct Solved {
    /// For each quote. Those of a slice without a forward mean nothing.
    pub statuses: Vec<u8>,
    /// For each quote, if vols are computed. NaN where it has none.
    pub mid_vols: Vec<f64>,
    pub bid_vols: Vec<f32>,
    pub ask_vols: Vec<f32>,
    /// For each slice.
    pub digests_as_read: Vec<u64>,
    /// For each day.
    pub estimates: Vec<Estimate>,
}

impl Solved {
    /// For each day, the carry to its last expiry, which holds all of its dividends.
    pub fn longest_carries(&self) -> impl Iterator<Item = Option<&Carry>> {
        self.estimates.iter().map(|day| {
            day.forwards
                .iter()
                .flatten()
                .map(|forward| &forward.carry)
                .max_by(|a, b| a.expiry.tau.total_cmp(&b.expiry.tau))
        })
    }
}

/// Each day's carry from its own quotes, and again with what earlier days foretell where those leave the dividends in
/// doubt. `earlier` are the sightings of days that are not among these.
fn estimates(
    days: &[Day],
    mut earlier: Vec<Sighting>,
    settings: Settings,
    threads: usize,
) -> (Vec<Estimate>, Vec<Relics>) {
    // Relics are sought at once, while the day's quotes are in the cache.
    let read = |day: &Day, expected: Option<Dividend>| {
        let own = estimate(day, expected, settings);
        let relics = Relics::find(&day.slices, &own.forwards);
        (own, relics)
    };
    let mut estimates = parallel::map(threads, days.iter(), |day| read(day, None));
    for (day, (own, _)) in days.iter().zip(&estimates).filter(|(_, (own, _))| own.shows_dividend) {
        earlier.extend(own.found_dividend.map(|dividend| Sighting {
            underlying: day.underlying,
            seen: day.time,
            dividend,
        }));
    }
    let history = History::new(earlier);
    let doubtful =
        days.iter().zip(&mut estimates).filter(|(day, (own, _))| !own.shows_dividend && day.dividends.is_empty());
    let foretold: Vec<_> = doubtful.filter_map(|(day, own)| Some((day, own, history.foretell(day)?))).collect();
    parallel::map(threads, foretold.into_iter(), |(day, own, expected)| {
        if day.slices.iter().any(|slice| slice.live && slice.tau >= expected.time) {
            *own = read(day, Some(expected));
        }
    });
    estimates.into_iter().unzip()
}

pub fn solve(days: &[Day], earlier: Vec<Sighting>, settings: Settings, threads: usize) -> Solved {
    let (estimates, relics) = estimates(days, earlier, settings, threads);
    let slices: Vec<_> = days
        .iter()
        .zip(relics)
        .flat_map(|(day, relics)| day.slices.iter().map(move |slice| (day, slice, relics)))
        .collect();
    let sizes = || slices.iter().map(|(_, slice, _)| slice.strikes.len());
    let vol_sizes = || sizes().map(|size| if settings.vols { size } else { 0 });
    let (mut statuses, mut mid_vols) = (vec![0; sizes().sum()], vec![f64::NAN; vol_sizes().sum()]);
    let [mut bid_vols, mut ask_vols] = [(); 2].map(|()| vec![f32::NAN; mid_vols.len()]);
    let sides = cut(&mut bid_vols, vol_sizes()).into_iter().zip(cut(&mut ask_vols, vol_sizes()));
    let results = cut(&mut statuses, sizes())
        .into_iter()
        .zip(cut(&mut mid_vols, vol_sizes()))
        .zip(sides)
        .map(|((statuses, mid_vols), (bid_vols, ask_vols))| Judged { statuses, mid_vols, bid_vols, ask_vols });
    let work: Vec<_> = slices.iter().zip(estimates.iter().flat_map(|day| &day.forwards)).zip(results).collect();
    let digests_as_read = parallel::map(threads, work.into_iter(), |((&(day, slice, relics), forward), judged)| {
        if let Some(forward) = forward {
            judge(day, slice, (forward, relics), settings, judged);
        }
        dispatch!(settings.level, simd => digest::as_read(simd, slice))
    });
    Solved { statuses, mid_vols, bid_vols, ask_vols, digests_as_read, estimates }
}
