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

/// A day's estimate and its relics, which are sought while its quotes are in the cache.
fn with_relics(day: &Day, expected: Option<Dividend>, settings: Settings) -> (Estimate, Relics) {
    let own = estimate(day, expected, settings);
    let relics = Relics::find(&day.slices, &own.forwards);
    (own, relics)
}

/// Each day's carry from its own quotes, and again with what earlier days foretell where those leave the dividends in
/// doubt. `earlier` are the sightings of days that are not among these.
fn estimates(days: &[Day], mut earlier: Vec<Sighting>, settings: Settings, threads: usize) -> Vec<(Estimate, Relics)> {
    let mut estimates = parallel::map(threads, days.iter(), |day| with_relics(day, None, settings));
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
            *own = with_relics(day, Some(expected), settings);
        }
    });
    estimates
}

pub fn solve(days: &[Day], earlier: Vec<Sighting>, settings: Settings, threads: usize) -> Solved {
    let sizes = || days.iter().flat_map(|day| &day.slices).map(|slice| slice.strikes.len());
    let vol_sizes = || sizes().map(|size| if settings.vols { size } else { 0 });
    let (mut statuses, mut mid_vols) = (vec![0; sizes().sum()], vec![f64::NAN; vol_sizes().sum()]);
    let [mut bid_vols, mut ask_vols] = [(); 2].map(|()| vec![f32::NAN; mid_vols.len()]);
    let sides = cut(&mut bid_vols, vol_sizes()).into_iter().zip(cut(&mut ask_vols, vol_sizes()));
    let mut results = cut(&mut statuses, sizes())
        .into_iter()
        .zip(cut(&mut mid_vols, vol_sizes()))
        .zip(sides)
        .map(|((statuses, mid_vols), (bid_vols, ask_vols))| Judged { statuses, mid_vols, bid_vols, ask_vols });
    let judge_slice = |day: &Day, (own, relics): &(Estimate, Relics), at: usize, judged: Judged| {
        if let Some(forward) = &own.forwards[at] {
            judge(day, &day.slices[at], (forward, *relics), settings, judged);
        }
        dispatch!(settings.level, simd => digest::as_read(simd, &day.slices[at]))
    };
    let (found, digests_as_read) = if settings.vols {
        let found = estimates(days, earlier, settings, threads);
        let slices = days.iter().zip(&found).flat_map(|(day, own)| (0..day.slices.len()).map(move |at| (day, own, at)));
        let work: Vec<_> = slices.zip(results).collect();
        let digests =
            parallel::map(threads, work.into_iter(), |((day, own, at), judged)| judge_slice(day, own, at, judged));
        (found, digests)
    } else {
        // A vendor's vols need no dividends, so no day waits for others, and each is judged while it is in the cache.
        let work = days.iter().map(|day| (day, results.by_ref().take(day.slices.len()).collect::<Vec<_>>()));
        let done = parallel::map(threads, work, |(day, results)| {
            let own = with_relics(day, None, settings);
            let digests =
                results.into_iter().enumerate().map(|(at, judged)| judge_slice(day, &own, at, judged)).collect();
            (own, digests)
        });
        let (found, digests): (_, Vec<Vec<_>>) = done.into_iter().unzip();
        (found, digests.concat())
    };
    let estimates = found.into_iter().map(|(own, _)| own).collect();
    Solved { statuses, mid_vols, bid_vols, ask_vols, digests_as_read, estimates }
}
