//! The inputs that are one for a whole day: what the underlying's earlier chains show, and what others did that day.

use super::chains::{Chains, Day, MINUTES_A_DAY, Since, Summary, short_share};
use super::inputs::{OwnInputs, PeerInputs};
use super::{mean, tamed};

/// The age in days beyond which quotes say little about today.
pub const LONGEST_MEMORY: i64 = 35;
const CHAINS_RECALLED: usize = 22;
/// The chains that make up the recent past.
const FORTNIGHT: usize = 12;
/// The other underlyings that are read on a day: those that had the most expiries on the day before.
const MOST_PEERS: usize = 64;
/// How close two underlyings' daily returns stay, as a share of their size, if they are one market.
const TWINS: f32 = 0.35;
/// The variance, in sessions, from which an event makes a day say nothing of ordinary ones.
const EVENTFUL: f32 = 2.0;
/// The usual daily changes in the log vol of short and of long expiries.
const SHORT_CHANGE: f32 = 0.04;
const LONG_CHANGE: f32 = 0.025;

/// A day with the chains that bear on it.
pub struct Lookback<'a> {
    pub(super) chains: &'a Chains,
    pub(super) day: Day,
    /// The underlying's earlier chains, the last first, with what has happened since each.
    pub(super) earlier: Vec<(usize, Since)>,
    /// The other underlyings' chains of the day, with weights that add up to less than one.
    peers: Vec<(usize, f32)>,
}

impl<'a> Lookback<'a> {
    /// The other underlyings are read only `with_peers`, as they are not known before the close.
    pub fn new(chains: &'a Chains, day: Day, with_peers: bool) -> Self {
        let mut lookback = Self { chains, day, earlier: earlier(chains, day).collect(), peers: vec![] };
        if with_peers {
            lookback.peers = lookback.weighted_peers();
        }
        lookback
    }

    pub fn own_inputs(&self) -> OwnInputs {
        let (day, weekday) = (self.day, (self.day.date + 3).rem_euclid(7));
        let flag = |holds: bool| f32::from(u8::from(holds));
        let calendar = OwnInputs {
            monday: flag(weekday == 0),
            friday: flag(weekday == 4),
            weekday: (weekday - 2) as f32 / 3.0,
            ..OwnInputs::UNKNOWN
        };
        let Some(previous) = day.previous else { return calendar };
        let (last, event) = (&self.chains.summaries[previous], self.chains.next_own_event(previous));
        let usual = (2.0 * last.level).exp() * day.elapsed;
        let has_come = event.filter(|event| event.by <= day.close).map_or(0.0, |event| event.variance);
        let shock = day.log_return / (usual + has_come).sqrt();
        let wait = event.filter(|event| event.by > day.close).map(|event| (event.after.max(day.close) + event.by) / 2);
        let before = self.earlier.get(2).and_then(|&(chain, _)| self.chains.next_own_event(chain));
        let growth = event.zip(before).map(|(now, then)| (now.variance + 4.0 * usual) / (then.variance + 4.0 * usual));
        let recent = |count: usize, value: fn(&Summary) -> f32| mean(self.past().take(count).map(value));
        let session = last.level.exp() * self.chains.session.sqrt();
        let trend = mean(self.earlier.iter().take(FORTNIGHT).map(|(_, since)| since.log_return)) / (2.0 * session);
        let response = |cause: fn(f32) -> f32, prior: f32| {
            cause(shock) * slope(self.past().map(|past| (cause(ordinary_shock(past)), change(past))), prior)
        };
        OwnInputs {
            shock: tamed(shock),
            shock_size: size(shock),
            plain_shock: tamed(day.log_return / (2.0 * session)),
            last_shock: tamed(last.shock),
            week_shock: 2.0 * recent(5, ordinary_shock),
            trend: tamed(trend),
            breakout: tamed(2.0 * (trend.abs() - (trend - day.log_return / (2.0 * session)).abs())),
            week_realized: (recent(4, |past| ordinary_shock(past).powi(2)) + 0.2).ln() / 1.5,
            month_realized: (recent(FORTNIGHT, |past| ordinary_shock(past).powi(2)) + 0.2).ln(),
            last_short_change: last.short_change / 0.06,
            last_long_change: last.long_change / 0.04,
            last_put_change: last.put_change / 0.03,
            last_call_change: last.call_change / 0.03,
            vol_of_vol: (recent(FORTNIGHT, |past| past.short_change.abs()) / 0.03 + 0.1).ln(),
            shock_response: tamed(2.0 * response(tamed, 4.0)),
            size_response: tamed(2.0 * response(size, 3.0)),
            elapsed: 2.0 * (day.elapsed / self.chains.session).ln(),
            event_is_near: wait.map_or(0.0, |at| 2.0 / (1.0 + (at - day.close) as f32 / (3 * MINUTES_A_DAY) as f32)),
            event_was_near: self
                .past()
                .position(|past| past.event >= EVENTFUL)
                .map_or(0.0, |lag| 2.0 / (1 + lag) as f32),
            event_surprise: if has_come > 0.0 { (shock * shock).ln_1p() } else { 0.0 },
            event_growth: growth.map_or(0.0, |ratio| 2.0 * ratio.ln()),
            ..calendar
        }
    }

    pub fn peer_inputs(&self) -> PeerInputs {
        if self.peers.is_empty() {
            return PeerInputs::UNKNOWN;
        }
        let summaries = &self.chains.summaries;
        let average = |value: fn(&Summary) -> f32| self.over_peers(|chain| value(&summaries[chain]));
        let mut theirs = [0.0; CHAINS_RECALLED];
        for &(peer, weight) in &self.peers {
            for (sum, (chain, _)) in theirs.iter_mut().zip(earlier(self.chains, self.chains.chains[peer].day)) {
                *sum += Some(weight * change(&summaries[chain])).filter(|part| !part.is_nan()).unwrap_or(0.0);
            }
        }
        let leads = self.past().zip(theirs).map(|(past, theirs)| (theirs, change(past) - theirs));
        PeerInputs {
            short_change: average(|peer| peer.short_change / SHORT_CHANGE),
            long_change: average(|peer| peer.long_change / LONG_CHANGE),
            put_change: average(|peer| peer.put_change / 0.015),
            call_change: average(|peer| peer.call_change / 0.015),
            shock: average(|peer| peer.shock / 0.5),
            shock_size: 2.0 * average(|peer| size(peer.shock)),
            last_lead: leads.clone().next().map_or(f32::NAN, |(_, lead)| tamed(lead)),
            response: tamed(2.0 * average(change) * slope(leads, 4.0)),
            weight: self.peers.iter().map(|(_, weight)| weight).sum(),
        }
    }

    /// The other underlyings' change in log vol, at a term and at the expiry that settles at `end`.
    pub(super) fn peer_changes(&self, tau: f32, end: i64) -> (f32, f32) {
        if self.peers.is_empty() {
            return (f32::NAN, f32::NAN);
        }
        let (chains, short) = (self.chains, short_share(tau));
        let at_term = short * SHORT_CHANGE * self.over_peers(|peer| chains.summaries[peer].short_change / SHORT_CHANGE)
            + (1.0 - short) * LONG_CHANGE * self.over_peers(|peer| chains.summaries[peer].long_change / LONG_CHANGE);
        let unit = short * SHORT_CHANGE + (1.0 - short) * LONG_CHANGE;
        (at_term, unit * self.over_peers(|peer| chains.changes[chains.expiry_from(peer, end)] / unit))
    }

    fn past(&self) -> impl Iterator<Item = &Summary> + Clone {
        self.earlier.iter().map(|&(chain, _)| &self.chains.summaries[chain])
    }

    /// The weighted sum of a value of order one, which no one peer can carry away.
    fn over_peers(&self, value: impl Fn(usize) -> f32) -> f32 {
        self.peers.iter().map(|&(peer, weight)| weight * value(peer).clamp(-4.0, 4.0)).sum()
    }

    fn weighted_peers(&self) -> Vec<(usize, f32)> {
        let (all, day) = (self.chains, self.day);
        let Some(last) = self.past().next() else { return vec![] };
        let shock = day.log_return / (last.level.exp() * day.elapsed.sqrt());
        let first = all.by_date.partition_point(|&chain| all.chains[chain].day.date < day.date);
        let quoted = all.by_date[first..].iter().take_while(|&&chain| all.chains[chain].day.date == day.date);
        let weight = |&peer: &usize| {
            let (other, summary) = (all.chains[peer].day, &all.summaries[peer]);
            let theirs = earlier(all, other).map(|(chain, _)| all.summaries[chain].shock);
            let pairs = std::iter::once((shock, summary.shock)).chain(self.past().map(|past| past.shock).zip(theirs));
            let pairs: Vec<_> = pairs.map(|(one, other)| (one.clamp(-3.0, 3.0), other.clamp(-3.0, 3.0))).collect();
            let apart = mean(pairs.iter().map(|(one, other)| (one - other).powi(2)))
                / (mean(pairs.iter().map(|(one, other)| 0.5 * (one * one + other * other))) + 0.3);
            let counts = other.market != day.market && apart > TWINS * TWINS && summary.event < EVENTFUL;
            counts.then(|| (peer, (0.5 + apart).powi(-2)))
        };
        let moved = quoted.filter(|&&chain| !all.summaries[chain].shock.is_nan());
        let peers: Vec<_> = moved.take(MOST_PEERS).filter_map(weight).collect();
        let mass = 0.1 + peers.iter().map(|(_, weight)| weight).sum::<f32>();
        peers.into_iter().map(|(peer, weight)| (peer, weight / mass)).collect()
    }
}

/// The recent chains before a day, the last first, with what has happened since each.
fn earlier(chains: &Chains, day: Day) -> impl Iterator<Item = (usize, Since)> {
    let back = |&(chain, since): &(usize, Since)| {
        let Day { previous, elapsed, log_return, .. } = chains.chains[chain].day;
        Some((
            previous?,
            Since { elapsed: since.elapsed + elapsed, log_return: since.log_return + log_return, ..since },
        ))
    };
    std::iter::successors(day.previous.map(|chain| (chain, day.since())), back)
        .take_while(move |&(chain, _)| day.date - chains.chains[chain].day.date <= LONGEST_MEMORY)
        .take(CHAINS_RECALLED)
}

/// A day's shock, unless it had an event.
fn ordinary_shock(day: &Summary) -> f32 {
    if day.event < EVENTFUL { day.shock.clamp(-5.0, 5.0) } else { f32::NAN }
}

/// A day's change in vol, in its usual size, unless it had an event.
fn change(day: &Summary) -> f32 {
    let change = 0.5 * (day.short_change / SHORT_CHANGE + day.long_change / LONG_CHANGE);
    if day.event < EVENTFUL { change.clamp(-4.0, 4.0) } else { f32::NAN }
}

fn size(shock: f32) -> f32 {
    (shock * shock).ln_1p() - 0.5
}

/// The slope through the origin of the known pairs, shrunk as if causes with the sum of squares `prior` had no effect.
fn slope(pairs: impl Iterator<Item = (f32, f32)>, prior: f32) -> f32 {
    let known = pairs.filter(|(cause, effect)| !(cause + effect).is_nan());
    let (product, square) = known.fold((0.0, prior), |(product, square), (x, y)| (product + x * y, square + x * x));
    product / square
}
