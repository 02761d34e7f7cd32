//! A chain's carry as a vector of unknowns.

use super::probes::Term;
use crate::chain::Settings;
use crate::pricing::{Carry, Dividend, Expiry};

pub const DAY: f64 = 1.0 / 365.0;
/// A stretch's dividends come this long after its start at least. Whoever prices from the day's list would
/// otherwise count one toward the expiry before, or take it as paid already.
const MOMENT: f64 = 1e-8;

/// The places of the unknowns that every chain has. The spot is a logarithm.
pub const SPOT: usize = 0;
pub const RATE: usize = 1;
/// How far the rate of a very long expiry lies above that of a short one.
pub const RATE_SLOPE: usize = 2;
/// The steady part of the borrow yield.
pub const BORROW: usize = 3;
const SHARED: usize = 4;

/// What is known of a chain before its carry is estimated.
pub struct Chain<'a> {
    /// The file's spot or, for options on futures, any price of their size.
    pub spot: f64,
    pub american: bool,
    pub on_futures: bool,
    pub implies_rate: bool,
    /// In order of time.
    pub terms: Vec<&'a Term>,
    pub settings: Settings,
    /// Whether the dividends rest on the shapes of a few tight expiries, which takes finer fits to read.
    pub is_delicate: bool,
}

impl Chain<'_> {
    /// Whether dividends are to be told from a yield. European prices depend only on how far the underlying drops, not
    /// on when, and a vendor's vols on neither.
    pub fn shows_dividends(&self) -> bool {
        self.american && !self.on_futures && self.settings.vols
    }

    /// A dividend that may move as far as the expiries on each side of it. Crossing one would make a forward jump.
    pub fn payout(&self, dividend: Dividend, origin: Origin) -> Payout {
        let after = self.terms.partition_point(|term| term.tau < dividend.time).min(self.terms.len() - 1);
        let (start, end) = (after.checked_sub(1).map_or(0.0, |before| self.terms[before].tau), self.terms[after].tau);
        let window = match origin {
            Origin::Listed => ((start + MOMENT).max(dividend.time - DAY).min(dividend.time), dividend.time),
            _ => ((start + MOMENT).min(end), end),
        };
        Payout { dividend, origin, window }
    }
}

/// Where a dividend of a curve comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// The user's list. Textbook prices let a call be exercised until the ex-date, and real holders decide the
    /// evening before, so its time is still unknown by a day.
    Listed,
    /// The pattern of earlier days.
    Expected(Dividend),
    /// The rhythm of the curve's earlier ones.
    Regular,
    /// The quotes alone.
    Implied,
    /// Earlier expiries have fixed it.
    Settled,
}

#[derive(Clone, Copy)]
pub struct Payout {
    pub dividend: Dividend,
    pub origin: Origin,
    /// The earliest and the latest time that it may take.
    pub window: (f64, f64),
}

impl Payout {
    pub fn has_known_amount(&self) -> bool {
        matches!(self.origin, Origin::Listed | Origin::Settled)
    }
}

/// One explanation of a chain.
#[derive(Clone)]
pub struct Curve {
    pub shared: [f64; SHARED],
    /// For each expiry, the borrow yield times the time to it: how far, in logarithms, the forward falls short of
    /// what the spot, the rate and the dividends give. For a future, how far it lies below the chain's `spot`.
    pub shortfalls: Vec<f64>,
    /// In order of time.
    pub payouts: Vec<Payout>,
    /// For each expiry, the vol of each probe.
    pub vols: Vec<Vec<f64>>,
}

impl Curve {
    pub fn unknowns(&self) -> usize {
        self.amount_place(self.payouts.len())
    }

    pub fn shortfall_place(term: usize) -> usize {
        SHARED + term
    }

    /// The place of a dividend's amount. That of its time is the next.
    pub fn amount_place(&self, payout: usize) -> usize {
        SHARED + self.shortfalls.len() + 2 * payout
    }

    pub fn values(&self) -> Vec<f64> {
        let payouts = self.payouts.iter().flat_map(|payout| [payout.dividend.amount, payout.dividend.time]);
        self.shared.iter().chain(&self.shortfalls).copied().chain(payouts).collect()
    }

    pub fn spot(&self) -> f64 {
        self.shared[SPOT].exp()
    }

    /// The share of `RATE_SLOPE` in an expiry's rate (Nelson and Siegel, 1987).
    pub fn slope_share(tau: f64) -> f64 {
        1.0 + (-tau).exp_m1() / tau
    }

    pub fn rate(&self, chain: &Chain, term: usize) -> f64 {
        let Term { tau, rate, .. } = *chain.terms[term];
        if chain.implies_rate { self.shared[RATE] + self.shared[RATE_SLOPE] * Self::slope_share(tau) } else { rate }
    }

    pub fn carry(&self, chain: &Chain, term: usize) -> Carry {
        let (tau, rate, shortfall) = (chain.terms[term].tau, self.rate(chain, term), self.shortfalls[term]);
        if chain.on_futures {
            return Carry::of_future(Expiry { tau, rate, forward: chain.spot * (-shortfall).exp() });
        }
        let dividends: Vec<_> =
            self.payouts.iter().map(|payout| payout.dividend).filter(|one| one.time <= tau).collect();
        Carry::with_borrow(tau, rate, self.spot(), dividends, shortfall / tau)
    }

    pub fn forward(&self, chain: &Chain, term: usize) -> f64 {
        self.carry(chain, term).expiry.forward
    }

    /// Sets an expiry's shortfall to the one that gives this forward.
    pub fn reach(&mut self, chain: &Chain, term: usize, forward: f64) {
        let Carry { expiry, spot, dividends, .. } = self.carry(chain, term);
        self.shortfalls[term] = match chain.on_futures {
            true => (chain.spot / forward).ln(),
            false => Carry::to_forward(Expiry { forward, ..expiry }, spot, dividends).borrow * expiry.tau,
        };
    }

    /// Adds dividends, and puts all in order of time.
    pub fn add(&mut self, payouts: impl IntoIterator<Item = Payout>) {
        self.payouts.extend(payouts);
        self.payouts.sort_by(|a, b| a.dividend.time.total_cmp(&b.dividend.time));
    }

    /// Adds a step to the unknowns.
    pub fn advance(&mut self, step: &[f64]) {
        let first_amount = self.amount_place(0);
        self.shared.iter_mut().chain(&mut self.shortfalls).zip(step).for_each(|(value, step)| *value += step);
        for (payout, step) in self.payouts.iter_mut().zip(step[first_amount..].chunks(2)) {
            if payout.origin != Origin::Settled {
                payout.dividend.time = (payout.dividend.time + step[1]).max(payout.window.0).min(payout.window.1);
            }
            if !payout.has_known_amount() {
                payout.dividend.amount = (payout.dividend.amount + step[0]).max(0.0);
            }
        }
        self.add([]);
    }
}
