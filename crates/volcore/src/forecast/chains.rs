//! Earlier days' chains of many underlyings, as term structures that can be rolled to a later day.

use super::smiles::Smiles;
use std::ops::Range;
use std::sync::Arc;

pub(super) const MINUTES_A_DAY: i64 = 1440;
/// The minutes within which two moments of settlement are one.
const SAME_EXPIRY: i64 = 180;
/// The most days between two chains over which the change in vols counts as one day's.
pub const LONGEST_GAP: i64 = 7;
/// The term, in years, around which expiries go from short to long.
const SHORT_TERM: f32 = 22.0 / 365.0;
/// The standard deviations from the forward at which a smile's wings are measured.
const WING: f32 = 1.5;

/// One underlying on one day, as it is known without its quotes.
#[derive(Clone, Copy)]
pub struct Day {
    /// The days since 1970.
    pub date: i64,
    pub close: i64,
    /// The number of its market, which twins such as SPY and SPX share.
    pub market: i64,
    /// Its last chain before the day, if that is recent.
    pub previous: Option<usize>,
    /// The session time since that chain, and the spot's log return. A split is none.
    pub elapsed: f32,
    pub log_return: f32,
}

/// An expiry that a chain quotes.
pub struct Expiry {
    pub smile: usize,
    pub end: i64,
    pub tau: f32,
    /// The session time that is left.
    pub years: f32,
    /// The log of the forward over the spot.
    pub carry: f32,
    /// The vol at the forward, and whether there are quotes near it.
    pub atm: f32,
    pub is_sure: bool,
}

impl Expiry {
    pub(super) fn deviation(&self) -> f32 {
        self.atm * self.tau.sqrt()
    }
}

/// An event that a chain prices. It falls after one moment and by another, which are equal if it is dated.
pub struct Event {
    pub is_own: bool,
    pub variance: f32,
    pub after: i64,
    pub by: i64,
    /// The session time from the chain's close to each of the two.
    pub years_to_after: f32,
    pub years_to_by: f32,
}

/// A day's closing quotes: its rows among the expiries and the events, both in order of time.
pub struct Chain {
    pub day: Day,
    pub expiries: Range<usize>,
    pub events: Range<usize>,
}

/// What has happened since a chain's close.
#[derive(Clone, Copy)]
pub(super) struct Since {
    pub now: i64,
    pub elapsed: f32,
    pub log_return: f32,
}

impl Day {
    pub(super) fn since(&self) -> Since {
        Since { now: self.close, elapsed: self.elapsed, log_return: self.log_return }
    }
}

/// A chain's term structure, carried to one expiry on a later day. Variances are totals.
#[derive(Clone, Copy)]
pub(super) struct Rolled {
    /// The nearest expiry, and the one on the other side, which has the weight `far_share`.
    pub near: usize,
    pub far: usize,
    pub far_share: f32,
    /// The log of the term over that of the nearest expiry, or zero if it was listed.
    pub distance: f32,
    /// The ordinary variance of a year of sessions.
    pub ordinary: f32,
    /// The variance of the events that are still expected before the expiry, and of those that have come.
    pub ahead: f32,
    pub passed: f32,
    /// The standard deviation of `passed`, where an event's day is not known.
    pub passed_error: f32,
}

inputs! {
    /// What a chain shows. Changes are in log vol, against the rolled vols of a chain that was recent.
    Summary {
        /// The log of the ordinary vol at a month.
        level,
        /// The spot's log return, in standard deviations.
        shock,
        short_change,
        long_change,
        /// The changes of the two wings over the money.
        put_change,
        call_change,
        /// The variance of the events that had passed, in sessions.
        event,
    }
}

/// The closing chains of underlyings that keep one venue's hours. Each comes after its `previous` one.
pub struct Chains {
    pub smiles: Arc<Smiles>,
    /// The session time of one of the venue's days.
    pub(super) session: f32,
    pub(super) chains: Vec<Chain>,
    pub(super) expiries: Vec<Expiry>,
    events: Vec<Event>,
    /// For each expiry, the ordinary variance of a year of sessions.
    pub(super) ordinary: Vec<f32>,
    /// For each expiry, the change in its log vol at the money.
    pub(super) changes: Vec<f32>,
    pub(super) summaries: Vec<Summary>,
    /// The chains by date, and on each date those that were best quoted the day before come first.
    pub(super) by_date: Vec<usize>,
}

impl Chains {
    pub fn new(
        smiles: Arc<Smiles>,
        chains: Vec<Chain>,
        expiries: Vec<Expiry>,
        events: Vec<Event>,
        session: f32,
    ) -> Self {
        let mut by_date: Vec<_> = (0..chains.len()).collect();
        by_date.sort_by_key(|&number| {
            let day = chains[number].day;
            (day.date, std::cmp::Reverse(day.previous.map(|previous| chains[previous].expiries.len())))
        });
        let (ordinary, changes) = (vec![f32::NAN; expiries.len()], vec![f32::NAN; expiries.len()]);
        let mut all = Self { smiles, session, chains, expiries, events, ordinary, changes, summaries: vec![], by_date };
        let wings: Vec<_> = all.expiries.iter().map(|expiry| all.wings(expiry)).collect();
        for chain in 0..all.chains.len() {
            for row in all.chains[chain].expiries.clone() {
                let (expiry, total) = (&all.expiries[row], all.expiries[row].deviation().powi(2));
                all.ordinary[row] = (total - all.variance_by(chain, expiry.end)).max(0.1 * total) / expiry.years;
            }
            let summary = all.summary(chain, &wings);
            all.summaries.push(summary);
        }
        all
    }

    pub fn count(&self) -> usize {
        self.chains.len()
    }

    /// The variance of dated events in a term from a later day's close, less that in the same term from a chain's.
    pub fn event_change(&self, day: &Day, minutes: i64) -> f32 {
        day.previous.map_or(0.0, |chain| {
            let by = |moment| self.dated_variance_by(chain, moment);
            by(day.close + minutes) - by(day.close) - by(self.chains[chain].day.close + minutes)
        })
    }

    /// The first of a chain's expiries that settles with or after a moment, or else its last.
    pub(super) fn expiry_from(&self, chain: usize, end: i64) -> usize {
        let rows = self.chains[chain].expiries.clone();
        let sooner = self.expiries[rows.clone()].partition_point(|expiry| expiry.end < end - SAME_EXPIRY);
        (rows.start + sooner).min(rows.end - 1)
    }

    /// A chain's term structure at the moment `end`, seen later.
    pub(super) fn rolled(&self, chain: usize, since: Since, end: i64) -> Rolled {
        let (above, close) = (self.expiry_from(chain, end), self.chains[chain].day.close);
        let is_listed = (end - self.expiries[above].end).abs() <= SAME_EXPIRY;
        let (mut near, mut far, mut far_share, mut distance) = (above, above, 0.0, 0.0);
        if !is_listed {
            let below = above.saturating_sub(1).max(self.chains[chain].expiries.start);
            let term = |end: i64| (end - close).max(1) as f32;
            let [low, high] = [below, above].map(|side| (term(end) / term(self.expiries[side].end)).ln());
            let share = if above == below { 1.0 } else { (low / (low - high).max(1e-9)).clamp(0.0, 1.0) };
            (near, far, far_share, distance) =
                if share >= 0.5 { (above, below, 1.0 - share, high) } else { (below, above, share, low) };
        }
        let ordinary = (1.0 - far_share) * self.ordinary[near] + far_share * self.ordinary[far];
        let (size, chance) = self.undated(chain, since, ordinary);
        let before_end = self.variance_by(chain, end);
        let passed = (self.dated_variance_by(chain, since.now) + size * chance).min(before_end);
        let passed_error = size * (chance * (1.0 - chance)).sqrt();
        Rolled { near, far, far_share, distance, ordinary, ahead: before_end - passed, passed, passed_error }
    }

    /// The next event of a chain's own underlying.
    pub(super) fn next_own_event(&self, chain: usize) -> Option<&Event> {
        self.events[self.chains[chain].events.clone()].iter().find(|event| event.is_own)
    }

    fn variance_by(&self, chain: usize, moment: i64) -> f32 {
        let events = self.events[self.chains[chain].events.clone()].iter();
        events.take_while(|event| event.by <= moment).map(|event| event.variance).sum()
    }

    /// The same without the next own event, if that is undated.
    fn dated_variance_by(&self, chain: usize, moment: i64) -> f32 {
        let undated = self.next_own_event(chain).filter(|event| event.after < event.by && event.by <= moment);
        (self.variance_by(chain, moment) - undated.map_or(0.0, |event| event.variance)).max(0.0)
    }

    /// The variance of a chain's next own event if its day is unknown, and the chance that it has come.
    ///
    /// It is as likely in any session of its span. Bayes' rule then weighs the spot's move, with Student's t.
    fn undated(&self, chain: usize, since: Since, ordinary: f32) -> (f32, f32) {
        let Some(event) = self.next_own_event(chain).filter(|event| event.after < event.by) else { return (0.0, 0.0) };
        if since.now <= event.after || since.now >= event.by {
            return (event.variance, if since.now >= event.by { 1.0 } else { 0.0 });
        }
        let likelihood =
            |variance: f32| (1.0 + since.log_return.powi(2) / (4.0 * variance)).powf(-3.5) / variance.sqrt();
        let usual = ordinary * since.elapsed + 1e-8;
        let came = (since.elapsed - event.years_to_after).max(0.0) * likelihood(usual + event.variance);
        let not_yet = (event.years_to_by - since.elapsed).max(0.0) * likelihood(usual);
        (event.variance, came / (came + not_yet).max(f32::MIN_POSITIVE))
    }

    /// The log vols of an expiry's put and call wings over that at the money.
    fn wings(&self, expiry: &Expiry) -> [f32; 2] {
        let deviation = expiry.deviation();
        let read = |side: f32| self.smiles.smooth(expiry.smile, expiry.carry + side * deviation, 0.5 * deviation);
        [-WING, WING].map(|side| read(side) - expiry.atm.ln())
    }

    /// A chain's summary. Its changes are also noted for each of its expiries.
    fn summary(&mut self, chain: usize, wings: &[[f32; 2]]) -> Summary {
        let day = self.chains[chain].day;
        let still = Since { now: day.close, elapsed: 0.0, log_return: 0.0 };
        let level = 0.5 * self.rolled(chain, still, day.close + 30 * MINUTES_A_DAY).ordinary.ln();
        let is_recent = |&previous: &usize| day.date - self.chains[previous].day.date <= LONGEST_GAP;
        let Some(previous) = day.previous.filter(is_recent) else { return Summary { level, ..Summary::UNKNOWN } };
        let mut sums = [(0.0, 0.0); 5];
        for row in self.chains[chain].expiries.clone() {
            let expiry = &self.expiries[row];
            let rolled = self.rolled(previous, day.since(), expiry.end);
            let expected = rolled.ordinary * expiry.years + rolled.ahead;
            let change = (0.5 * (expiry.deviation().powi(2) / expected).ln()).clamp(-0.4, 0.4);
            let trust = |holds: bool| if holds { 1.1 } else { 0.1 };
            let (weight, short) = (trust(expiry.is_sure) * trust(rolled.distance == 0.0), short_share(expiry.tau));
            let [put, call] = [0, 1].map(|side| (wings[row][side] - wings[rolled.near][side]).clamp(-0.2, 0.2));
            let event = rolled.passed + rolled.passed_error;
            let parts = [(change, short), (change, 1.0 - short), (put, 1.0), (call, 1.0), (event, 1.0)];
            for ((sum, mass), (value, share)) in sums.iter_mut().zip(parts) {
                (*sum, *mass) = (*sum + weight * share * value, *mass + weight * share);
            }
            self.changes[row] = change;
        }
        let [short_change, long_change, put_change, call_change, event] = sums.map(|(sum, mass)| sum / mass);
        let usual = (2.0 * self.summaries[previous].level).exp();
        let (shock, event) = (day.log_return / (usual * day.elapsed).sqrt(), event / (usual * self.session));
        Summary { level, shock, short_change, long_change, put_change, call_change, event }
    }
}

/// How far a term counts as short, from one to zero.
pub(super) fn short_share(tau: f32) -> f32 {
    1.0 / (1.0 + (tau / SHORT_TERM).powi(3))
}
