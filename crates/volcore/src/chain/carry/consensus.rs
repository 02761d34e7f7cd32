//! Which quotes may speak for the carry, in a chain that holds stale ones.
//!
//! Some feeds leave a contract's quote as it was on the day of its last trade. Such pairs of a call and a put can be
//! the tightest of an expiry, or the most, and a fit to a few of them would take an old spot for a dividend. So all
//! pairs vote first. Each allows a range for its *delivery*: the logarithm of what a share delivered at the expiry is
//! worth today, over the spot. The path of deliveries with the most votes, less the cost of its jumps, wins.

use super::probes::{Probe, pairs, sound_bid};
use crate::chain::Slice;
use crate::robust::median;

/// What a price may be off by without being stale, as a share of the spot.
const TOLERANCE: f64 = 2e-3;
/// How far a rate that is given may be from the market's, and the range of one that is not.
const RATE_ERROR: f64 = 5e-3;
const RATES: [f64; 2] = [0.0, 0.12];
/// How far a delivery may fall from one expiry to the next without surprise: by a dividend, and by a yearly yield.
const USUAL_FALL: (f64, f64) = (0.01, 0.05);
/// How much faster than so far it may go on falling, as a stock that is hard to borrow does.
const QUICKENING: f64 = 1.5;
/// The share from which stale quotes are frequent. An expiry without pairs then says nothing, as no vote clears it.
const FREQUENT: f64 = 0.03;
/// The number of spreads for which the whole chain's stale share counts in an expiry's.
const BORROWED: f64 = 8.0;
/// The most paths that are followed, and the most deliveries of an expiry to which they may jump.
const PATHS: usize = 6;
const PEAKS: usize = 3;

type Range = [f64; 2];

/// For each of some expiries in order, its asks with NaN for those that are outvoted. None if no quote is stale.
pub fn credible_asks(slices: &[Slice], spot: f64, american: bool) -> Option<Vec<Vec<f64>>> {
    let (stale, spots) = (stale_shares(slices, spot)?, Spots::new(slices, spot));
    let ballots: Vec<_> =
        slices.iter().zip(stale).map(|(slice, stale)| Ballot::new(slice, stale, spots, american)).collect();
    let asks = |((slice, ballot), delivery): ((&Slice, &Ballot), Range)| {
        let mut asks = slice.asks.to_vec();
        let outvoted: Vec<_> = ballot.votes.iter().filter(|vote| gap(vote.possible, delivery) > 0.0).collect();
        outvoted.iter().for_each(|vote| asks[vote.second - 1..=vote.second].fill(f64::NAN));
        if outvoted.len() == ballot.votes.len() && (ballot.stale > FREQUENT || !outvoted.is_empty()) {
            asks.fill(f64::NAN);
        }
        asks
    };
    Some(slices.iter().zip(&ballots).zip(best_path(&ballots)).map(asks).collect())
}

/// For each expiry, about the share of its quotes that are stale. None if the chain shows no such quote.
fn stale_shares(slices: &[Slice], spot: f64) -> Option<Vec<f64>> {
    let counts: Vec<_> = slices.iter().map(|slice| broken_spreads(slice, spot)).collect();
    let (broken, count) = counts.iter().fold((0.0, 0.0), |sums, own| (sums.0 + own.0, sums.1 + own.1));
    let share = |own: &(f64, f64)| (own.0 + BORROWED * broken / count) / (own.1 + BORROWED);
    (broken > 0.0).then(|| counts.iter().map(share).collect())
}

/// How many spreads between neighbouring calls, or puts, are an arbitrage at any forward, and how many there are.
fn broken_spreads(slice: &Slice, spot: f64) -> (f64, f64) {
    let (mut broken, mut count, tolerance) = (0_u32, 0_u32, TOLERANCE * spot);
    // The strike, the bid and the ask of the last put and of the last call. NaN fails every test.
    let mut last = [[f64::NAN; 3]; 2];
    for (((&strike, &is_call), &bid), &ask) in slice.strikes.iter().zip(slice.is_call).zip(slice.bids).zip(slice.asks) {
        let Some(bid) = sound_bid(strike, bid, ask) else { continue };
        let [lower, lower_bid, lower_ask] = std::mem::replace(&mut last[usize::from(is_call)], [strike, bid, ask]);
        let (rise, fall) = (bid - lower_ask, lower_bid - ask);
        let (wrong_way, too_far) = if is_call { (rise, fall) } else { (fall, rise) };
        broken += u32::from((wrong_way > tolerance) | (too_far - (strike - lower) > tolerance));
        count += u32::from(!lower.is_nan());
    }
    (broken.into(), count.into())
}

/// The spot as it is stated, and as the nearest pairs show it. Either may be the stale one.
#[derive(Clone, Copy)]
struct Spots {
    stated: f64,
    shown: f64,
}

impl Spots {
    fn new(slices: &[Slice], stated: f64) -> Self {
        let implied = |(_, [call, put]): (usize, [Probe; 2])| call.contract.strike + call.mid - put.mid;
        let shown = slices.iter().map(|slice| median(pairs(slice).map(implied))).find(|&spot| spot > 0.0);
        Self { stated, shown: shown.unwrap_or(stated) }
    }
}

/// What a pair says by put-call parity.
struct Vote {
    /// The row of its second quote.
    second: usize,
    /// The deliveries that it is for, and those that it could also live with if its call were worth exercising.
    likely: Range,
    possible: Range,
    /// Whether both cost at least their exercise value. No dividend or fee explains a pair that does not.
    counts: bool,
}

impl Vote {
    /// Early exercise adds the interest on the strike to a put that is deep in the money, and to a call what the share
    /// pays out. Each gets less of that, the smaller its share of the straddle's price.
    fn new(slice: &Slice, second: usize, [call, put]: [Probe; 2], spots: Spots, american: bool) -> Self {
        let spot = spots.stated;
        let rates = if slice.rate.is_nan() { RATES } else { [slice.rate - RATE_ERROR, slice.rate + RATE_ERROR] };
        let (strike, put_share) = (call.contract.strike, put.mid / (put.mid + call.mid));
        let [most, least] = rates.map(|rate| strike * (-rate * slice.tau).exp());
        // The truth is in the inner half of a spread as a rule.
        let slack = 0.5 * (call.half_spread + put.half_spread) + TOLERANCE * spot;
        let (low, mut high) = (call.mid - put.mid + least - slack, call.mid - put.mid + most + slack);
        let (mut usual_gain, mut most_gain, mut counts) = (0.0, 0.0, true);
        if american && !slice.european {
            high += put_share * put_share * (strike - most).max(0.0);
            most_gain = (spot.max(spots.shown) - low).max(0.0) * (1.0 / put_share - 1.0);
            usual_gain = most_gain.min((1.0 - put_share) * USUAL_FALL.0 * spot);
            let least_payoff = |one: &Probe| one.contract.payoff(spot).min(one.contract.payoff(spots.shown));
            counts = [call, put].iter().all(|one| one.mid + one.half_spread + slack >= least_payoff(one));
        }
        let range = |gain: f64| [low - gain, high].map(|worth| (worth / spot).max(1e-9).ln());
        Self { second, likely: range(usual_gain), possible: range(most_gain), counts }
    }
}

/// A range of deliveries with the number of votes for it.
#[derive(Clone, Copy)]
struct Tally {
    range: Range,
    votes: i32,
}

/// The tallies of all deliveries, in order.
struct Count(Vec<Tally>);

impl Count {
    fn new(ranges: impl Iterator<Item = Range>) -> Self {
        let mut ends: Vec<_> = ranges.flat_map(|[low, high]| [(low, 1), (high, -1)]).collect();
        ends.sort_by(|one, other| one.0.total_cmp(&other.0));
        let (mut tallies, mut from, mut votes) = (Vec::with_capacity(ends.len() + 1), f64::NEG_INFINITY, 0);
        for (to, change) in ends.into_iter().chain([(f64::INFINITY, 0)]) {
            tallies.push(Tally { range: [from, to], votes });
            (from, votes) = (to, votes + change);
        }
        Self(tallies)
    }

    /// The part of a range that has the most votes. A tie goes to the highest, which needs the least dividend.
    fn best_within(&self, range: Range) -> Tally {
        let within = self.0.iter().filter(|tally| gap(tally.range, range) == 0.0);
        let best = within.max_by_key(|tally| tally.votes).unwrap_or(&self.0[0]);
        Tally { range: [best.range[0].max(range[0]), best.range[1].min(range[1])], ..*best }
    }

    /// The deliveries that have more votes than those beside them, the most popular first.
    fn peaks(&self) -> Vec<Tally> {
        let is_peak = |three: &&[Tally]| three[1].votes > three[0].votes.max(three[2].votes);
        let mut peaks: Vec<_> = self.0.windows(3).filter(is_peak).map(|three| three[1]).collect();
        peaks.sort_by_key(|peak| -peak.votes);
        peaks
    }
}

/// One expiry's votes, counted for a share that pays out what is usual, and for one that may pay out any amount.
struct Ballot {
    tau: f64,
    stale: f64,
    votes: Vec<Vote>,
    usual: Count,
    unusual: Count,
}

impl Ballot {
    fn new(slice: &Slice, stale: f64, spots: Spots, american: bool) -> Self {
        let votes: Vec<_> =
            pairs(slice).map(|(second, pair)| Vote::new(slice, second, pair, spots, american)).collect();
        let count = |range: fn(&Vote) -> Range| Count::new(votes.iter().filter(|vote| vote.counts).map(range));
        Self { tau: slice.tau, stale, usual: count(|vote| vote.likely), unusual: count(|vote| vote.possible), votes }
    }

    /// The logarithm of the odds that a tally's votes give. Quotes that went stale on one day agree too, so each
    /// further vote counts for less, unless stale quotes are rare.
    fn worth(&self, tally: Tally) -> f64 {
        let votes = f64::from(tally.votes);
        (2.0 - self.stale.ln()) * votes.ln_1p() + (FREQUENT / self.stale).ln().max(0.0) * votes
    }
}

/// How far apart two ranges are.
fn gap(one: Range, other: Range) -> f64 {
    (one[0] - other[1]).max(other[0] - one[1]).max(0.0)
}

/// The spot, and then a delivery for each expiry so far.
struct Path {
    deliveries: Vec<Range>,
    /// The yearly yield that its last jump showed.
    pace: f64,
    /// The logarithm of its odds.
    score: f64,
}

impl Path {
    /// The deliveries that would be no surprise so many years after its last.
    fn reach(&self, years: f64) -> Range {
        let [low, high] = self.deliveries[self.deliveries.len() - 1];
        [low - USUAL_FALL.0 - (USUAL_FALL.1 + QUICKENING * self.pace) * years, high + RATE_ERROR * years]
    }

    fn extended(&self, delivery: Range, pace: f64, score: f64) -> Self {
        Self { deliveries: [&self.deliveries[..], &[delivery]].concat(), pace, score }
    }
}

/// Minus the logarithm of the chance of a delivery that is out of reach: a special dividend, a wrong spot, or an expiry
/// that was quoted at another moment than the rest.
fn jump_cost(gap: f64) -> f64 {
    2.0 + 2.5 * (gap / USUAL_FALL.0).ln_1p()
}

/// Each expiry's delivery on the likeliest path, by a beam search.
fn best_path(ballots: &[Ballot]) -> Vec<Range> {
    let (mut paths, mut before) = (vec![Path { deliveries: vec![[0.0; 2]], pace: 0.0, score: 0.0 }], 0.0);
    for ballot in ballots {
        let years = ballot.tau - before;
        let steady = paths.iter().map(|path| {
            let count = if path.pace > 0.0 { &ballot.unusual } else { &ballot.usual };
            let best = count.best_within(path.reach(years));
            path.extended(best.range, path.pace, path.score + ballot.worth(best))
        });
        let jumps = ballot.unusual.peaks().into_iter().take(PEAKS).filter_map(|peak| {
            let gaps = paths.iter().map(|path| (path, gap(path.reach(years), peak.range))).filter(|far| far.1 > 0.0);
            let scores = gaps.map(|(path, gap)| (path, path.score + ballot.worth(peak) - jump_cost(gap)));
            let (from, score) = scores.max_by(|one, other| one.1.total_cmp(&other.1))?;
            Some(from.extended(peak.range, (-peak.range[1] / ballot.tau).max(0.0), score))
        });
        let mut next: Vec<_> = steady.chain(jumps).collect();
        next.sort_by(|one, other| other.score.total_cmp(&one.score));
        next.truncate(PATHS);
        (paths, before) = (next, ballot.tau);
    }
    paths.swap_remove(0).deliveries.split_off(1)
}
