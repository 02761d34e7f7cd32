//! Many days at once, with their results in flat columns.

use super::{Day, Forward, Judged, Settings, Slice, Verdict, digest, forwards, judge};
use crate::parallel;
use crate::pricing::Carry;
use fearless_simd::dispatch;

#[derive(Default)]
pub struct Solved {
    /// For each quote.
    pub kept: Vec<bool>,
    /// For each kept quote, the vols of its bid, mid and ask.
    pub bands: Vec<f64>,
    /// For each slice, a count for each verdict.
    pub counts: Vec<u32>,
    pub digests_as_read: Vec<u64>,
    pub digests_as_kept: Vec<u64>,
    /// For each day, those of its slices.
    pub forwards: Vec<Vec<Option<Forward>>>,
}

impl Solved {
    /// For each day, the carry to its last expiry, which holds all of its dividends.
    pub fn longest_carries(&self) -> impl Iterator<Item = Option<&Carry>> {
        self.forwards.iter().map(|day| {
            day.iter().flatten().map(|forward| &forward.carry).max_by(|a, b| a.expiry.tau.total_cmp(&b.expiry.tau))
        })
    }
}

pub fn solve(days: &[Day], settings: Settings, threads: usize) -> Solved {
    let by_day = parallel::map(threads, days.iter(), |day| forwards(day, settings));
    let slices: Vec<_> = days
        .iter()
        .flat_map(|day| day.slices.iter().map(move |slice| (day, slice)))
        .zip(by_day.iter().flatten())
        .collect();
    let judge = |&((day, slice), forward): &((&Day, &Slice), &Option<Forward>)| {
        let judged = judge(day, slice, forward.as_ref(), settings);
        let as_read = dispatch!(settings.level, simd => digest::as_read(simd, slice));
        (as_read, digest::as_kept(slice, forward.as_ref(), &judged), slice.strikes.len(), judged)
    };
    let mut solved = Solved::default();
    for (as_read, as_kept, size, Judged { verdicts, bands }) in parallel::map(threads, slices.iter(), judge) {
        let (end, mut tally) = (solved.kept.len() + size, [0; Verdict::NAMES.len()]);
        verdicts.iter().for_each(|&verdict| tally[verdict as usize] += 1);
        solved.kept.extend(verdicts.iter().map(|&verdict| verdict == Verdict::Kept));
        solved.kept.resize(end, false);
        solved.bands.extend(bands.as_flattened());
        solved.counts.extend(tally);
        solved.digests_as_read.push(as_read);
        solved.digests_as_kept.push(as_kept);
    }
    Solved { forwards: by_day, ..solved }
}
