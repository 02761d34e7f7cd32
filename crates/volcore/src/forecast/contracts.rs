//! A contract's vol, rolled from the day before on the clock of sessions and events, and its inputs to the network.

use super::anchor::{Placed, Residuals, near_the_tick};
use super::chains::{Chains, Day, MINUTES_A_DAY, Rolled, Since, shortness};
use super::days::Outlook;
use super::inputs::{AnchorInputs, ExpiryInputs, StrikeInputs};
use super::smiles::LocalLine;
use super::{Strikes, asinh, in_shares, mean, tamed};

/// The width over which a smile is smoothed, in standard deviations.
const WIDTH: f32 = 0.45;
const LARGEST_INPUT: f32 = 4.0;

/// An expiry on a later day.
pub struct Term {
    /// Its day's number.
    pub day: usize,
    pub end: i64,
    pub tau: f32,
    /// The session time that is left.
    pub years: f32,
}

/// Contracts whose inputs are wanted.
pub struct Request<'a> {
    /// Each day, and whether the other underlyings' quotes of it may be read.
    pub days: &'a [(Day, bool)],
    pub terms: &'a [Term],
    pub strikes: &'a Strikes<'a>,
    /// Each contract on its smooth anchor, and the chains' own quotes against theirs.
    pub anchor: Option<(&'a [Placed], &'a Residuals)>,
    /// A row of further inputs for each expiry.
    pub shared: &'a [f32],
    /// Each wanted input's place among those of strike, anchor and expiry and the shared ones, in that order.
    pub wanted: &'a [usize],
    /// The last decimal place of prices.
    pub cent: f64,
}

/// The inputs that come before the shared ones.
pub const OWN_INPUTS: usize = StrikeInputs::NAMES.len() + AnchorInputs::NAMES.len() + ExpiryInputs::NAMES.len();

/// Writes a row of inputs for each contract, with zero for what is unknown.
///
/// Returns two values for each: its rolled vol, and the other underlyings' change in log vol at its term.
pub fn encode(chains: &Chains, request: &Request, out: &mut [f32], threads: usize) -> Vec<[f32; 2]> {
    let Request { days, terms, strikes, wanted, .. } = *request;
    let shared_width = request.shared.len() / terms.len().max(1);
    let (anchor_at, expiry_at) = (StrikeInputs::NAMES.len(), OWN_INPUTS - ExpiryInputs::NAMES.len());
    let errors = request.anchor.map_or(&chains.smiles.y, |(_, residuals)| &residuals.errors);
    let shares = in_shares(strikes.starts, (out, wanted.len()), threads, |expiries, out| {
        let (mut rows, mut found) = (out.chunks_exact_mut(wanted.len()), vec![]);
        let mut inputs = vec![0.0; OWN_INPUTS + shared_width];
        let mut expiries = expiries.peekable();
        while let Some(day) = expiries.peek().map(|&expiry| terms[expiry].day) {
            let outlook = Outlook::new(chains, days[day].0, days[day].1);
            while let Some(expiry) = expiries.next_if(|&expiry| terms[expiry].day == day) {
                let (term, spot_in_cents) = (&terms[expiry], strikes.spots[expiry] / request.cent);
                let (past, peer_changes) =
                    (Past::new(&outlook, term, errors), outlook.peer_changes(term.tau, term.end));
                put(&mut inputs[expiry_at..], &expiry_inputs(&outlook, term, past.as_ref(), peer_changes).values());
                put(&mut inputs[OWN_INPUTS..], &request.shared[expiry * shared_width..][..shared_width]);
                for ((contract, x), row) in strikes.moneyness(expiry).zip(&mut rows) {
                    let earlier = past.as_ref().map_or(PastOfContract::NONE, |past| past.at(x));
                    let (vol, mut own) = (earlier.log_vol.exp(), earlier.inputs);
                    let placed = request.anchor.map(|(placed, _)| &placed[contract]);
                    if let Some(placed) = placed {
                        put(&mut inputs[anchor_at..], &anchor_inputs(placed, &earlier).values());
                        (own.cheapness, own.tick_lift) = (placed.cheapness, placed.tick_lift);
                    } else {
                        (own.cheapness, own.tick_lift) = near_the_tick(x, vol * term.tau.sqrt(), spot_in_cents);
                    }
                    put(&mut inputs, &own.values());
                    row.iter_mut().zip(wanted).for_each(|(cell, &input)| *cell = inputs[input]);
                    found.push([vol, peer_changes.0]);
                }
            }
        }
        found
    });
    shares.concat()
}

fn put(inputs: &mut [f32], values: &[f32]) {
    for (input, &value) in inputs.iter_mut().zip(values) {
        *input = if value.is_nan() { 0.0 } else { value.clamp(-LARGEST_INPUT, LARGEST_INPUT) };
    }
}

/// An earlier smile, stretched and shifted so that it can be read at a later day's log of strike over spot.
#[derive(Clone, Copy)]
struct Stretched {
    smile: usize,
    stretch: f32,
    shift: f32,
    deviation: f32,
    log_atm: f32,
}

impl Stretched {
    /// The log vol over that at the money. Beyond the quotes it is followed for about a deviation, and mostly upward.
    fn shape(&self, past: &Past, x: f32) -> (f32, LocalLine) {
        let at = x * self.stretch + self.shift;
        let line = past.chains.smiles.read_with(past.errors, self.smile, at, WIDTH * self.deviation);
        let reach = line.beyond / (1.0 + (line.beyond / self.deviation).powi(2)).sqrt();
        (line.smooth + (line.slope * reach).clamp(-0.05, 0.3) - self.log_atm, line)
    }
}

/// An earlier chain, carried to one expiry.
struct Carried {
    rolled: Rolled,
    /// The total variance, and the log vol, at the money.
    total: f32,
    log_atm: f32,
    /// The log of the forward over the spot, at the earlier day's rate of carry.
    carry: f32,
    /// The nearest smile and the one on the other side, at the same standard deviations and at the same strikes.
    by_wing: [Stretched; 2],
    by_strike: [Stretched; 2],
}

impl Carried {
    fn new(chains: &Chains, (chain, since): (usize, Since), term: &Term) -> Self {
        let rolled = chains.rolled(chain, since, term.end);
        let (total, near) = (rolled.ordinary * term.years + rolled.ahead, &chains.expiries[rolled.near]);
        let carry = near.carry * (term.tau / near.tau).min(2.0);
        let by_wing = [rolled.near, rolled.far].map(|row| same_wing(chains, row, total, carry));
        let by_strike = by_wing.map(|smile| {
            // Another expiry's strikes are comparable only in standard deviations.
            let stretch = if rolled.distance == 0.0 { 1.0 } else { smile.deviation / (total + rolled.passed).sqrt() };
            Stretched { stretch, shift: since.log_return * stretch, ..smile }
        });
        Self { rolled, total, log_atm: 0.5 * (total / term.tau).ln(), carry, by_wing, by_strike }
    }

    /// The log vol on a pair of its smiles, and the line of the nearer.
    fn log_vol(&self, past: &Past, [near, far]: &[Stretched; 2], x: f32) -> (f32, LocalLine) {
        let (mut shape, line) = near.shape(past, x);
        if self.rolled.far_share > 0.0 {
            shape += self.rolled.far_share * (far.shape(past, x).0 - shape);
        }
        (self.log_atm + shape, line)
    }
}

/// An expiry's smile, read at the same standard deviations as a later one that has this total variance and carry.
fn same_wing(chains: &Chains, row: usize, total: f32, carry: f32) -> Stretched {
    let (expiry, deviation) = (&chains.expiries[row], chains.expiries[row].deviation());
    let stretch = deviation / total.sqrt();
    Stretched {
        smile: expiry.smile,
        stretch,
        shift: expiry.carry - carry * stretch,
        deviation,
        log_atm: expiry.atm.ln(),
    }
}

/// What earlier chains say of a contract.
struct PastOfContract {
    /// The log of its rolled vol, and those of its inputs that do not rest on its price.
    log_vol: f32,
    inputs: StrikeInputs,
    /// The residuals around it in the last three chains.
    errors: [f32; 3],
    /// The standard deviations by which it lies beyond the quotes of the two older ones.
    beyond: [f32; 2],
}

impl PastOfContract {
    const NONE: Self =
        Self { log_vol: f32::NAN, inputs: StrikeInputs::UNKNOWN, errors: [f32::NAN; 3], beyond: [f32::NAN; 2] };
}

/// The earlier chains that are read for one expiry.
struct Past<'a> {
    chains: &'a Chains,
    /// Each quote's residual against the smooth anchor, where there is one.
    errors: &'a [f32],
    last: Carried,
    /// Those of two and of three chains ago.
    older: [Option<Carried>; 2],
}

impl<'a> Past<'a> {
    fn new(outlook: &Outlook<'a>, term: &Term, errors: &'a [f32]) -> Option<Self> {
        let chains = outlook.chains;
        let carried = |lag: usize| outlook.earlier.get(lag - 1).map(|&earlier| Carried::new(chains, earlier, term));
        Some(Self { chains, errors, last: carried(1)?, older: [2, 3].map(carried) })
    }

    fn at(&self, x: f32) -> PastOfContract {
        let (last, deviation) = (&self.last, self.last.total.sqrt());
        let (same_wing, wing) = last.log_vol(self, &last.by_wing, x);
        let (same_strike, strike) = last.log_vol(self, &last.by_strike, x);
        let (log_vol, deviations) = (0.5 * (same_wing + same_strike), (x - last.carry) / deviation);
        let mut said = PastOfContract::NONE;
        let mut older_vols = [f32::NAN; 2];
        for (lag, carried) in self.older.iter().flatten().enumerate() {
            let (older_vol, line) = carried.log_vol(self, &carried.by_wing, x);
            older_vols[lag] = tamed((older_vol - same_wing) / 0.04);
            (said.errors[lag + 1], said.beyond[lag]) = (line.other, line.beyond / carried.by_wing[0].deviation);
        }
        let [two_ago, three_ago] = older_vols;
        said.errors[0] = wing.other;
        let inputs = StrikeInputs {
            wing: asinh(deviations),
            over_the_money: (log_vol - last.log_atm) / 0.2,
            sticky: tamed((same_strike - same_wing) / 0.03),
            local_slope: tamed(wing.slope * deviation / 0.15),
            own_strike: tamed((strike.quoted - strike.smooth) / 0.015),
            support: (strike.support + 0.02).ln() / 1.5,
            beyond: tamed(wing.beyond / deviation / 0.3),
            strike_beyond: tamed(strike.beyond.abs() / deviation / 0.3),
            two_ago,
            three_ago,
            ..StrikeInputs::UNKNOWN
        };
        PastOfContract { log_vol, inputs, ..said }
    }
}

fn expiry_inputs(outlook: &Outlook, term: &Term, past: Option<&Past>, peer_changes: (f32, f32)) -> ExpiryInputs {
    let calendar = ExpiryInputs {
        term: term.tau.ln() / 1.2 + 2.0,
        shortness: 0.2 / (term.tau + 0.003).sqrt() - 0.7,
        session_share: (term.years / term.tau).ln() / 0.08,
        expiry_weekday: ((term.end.div_euclid(MINUTES_A_DAY) + 3).rem_euclid(7) - 4) as f32 / 2.0,
        ..ExpiryInputs::UNKNOWN
    };
    let (Some(past), Some(previous)) = (past, outlook.day.previous) else { return calendar };
    let (chains, &Carried { rolled, total, .. }) = (outlook.chains, &past.last);
    let (summary, listed) = (&chains.summaries[previous], &chains.chains[previous].expiries);
    let (level, before) = (0.5 * rolled.ordinary.ln(), total + rolled.passed);
    let over = |row: usize| level - 0.5 * chains.ordinary[row].ln();
    let neighbours = [rolled.near.wrapping_sub(1), rolled.near + 1].into_iter().filter(|row| listed.contains(row));
    let short = shortness(term.tau);
    let chain_change = short * summary.short_change + (1.0 - short) * summary.long_change;
    ExpiryInputs {
        decay: (outlook.day.elapsed / term.years).ln_1p() / 0.1,
        has_chain: 1.0,
        share_ahead: 3.0 * rolled.ahead / total,
        share_passed: 3.0 * rolled.passed / before,
        share_in_doubt: 6.0 * rolled.passed_error / before,
        over_month: (level - summary.level) / 0.1,
        over_mean: (level - outlook.mean_level()) / 0.15,
        over_neighbours: tamed(mean(neighbours.map(over)) / 0.03),
        over_first: tamed(over(listed.start) / 0.1),
        over_last: tamed(over(listed.end - 1) / 0.1),
        own_change: tamed((chains.changes[rolled.near] - chain_change) / 0.015),
        distance: tamed(rolled.distance / 0.1),
        is_new: if rolled.distance == 0.0 { 0.0 } else { 1.0 },
        peers_at_expiry: (peer_changes.1 - peer_changes.0) / 0.01,
        ..calendar
    }
}

fn anchor_inputs(placed: &Placed, past: &PastOfContract) -> AnchorInputs {
    let [error_1, error_2, error_3] = past.errors.map(|error| tamed((error - placed.residual()) / 0.03));
    let [beyond_2, beyond_3] = past.beyond.map(|beyond| tamed(beyond.abs() / 0.3));
    AnchorInputs {
        wing: placed.wing,
        smoother_0: placed.smoother_0 / 0.06,
        smoother_1: placed.smoother_1 / 0.02,
        smoother_2: placed.smoother_2 / 0.03,
        smoother_3: placed.smoother_3 / 0.02,
        support: placed.support.ln() / 2.0,
        residual: tamed(placed.residual() / 0.06),
        over_rolled: tamed((placed.log_vol - past.log_vol) / 0.06),
        error_1,
        error_2,
        error_3,
        beyond_2,
        beyond_3,
    }
}
