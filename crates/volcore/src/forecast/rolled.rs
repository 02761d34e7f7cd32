//! Earlier chains' smiles, rolled to one expiry of a later day on the clock of sessions and events.

use super::chains::{Chains, Rolled, Since};
use super::contracts::Term;
use super::days::Lookback;
use super::inputs::StrikeInputs;
use super::smiles::{LocalLine, Place};
use super::{asinh, tamed_lanes};
use crate::simd::math::{exp, ln};
use fearless_simd::prelude::*;

/// The width over which a smile is smoothed, in standard deviations.
const WIDTH: f32 = 0.45;
/// The difference in logs within which two strikes are one.
const SAME_STRIKE: f32 = 1e-5;
/// The chains before a day whose smiles are read.
pub(super) const LAGS: usize = 3;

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
    /// An expiry's smile, read at the same standard deviations as a later one that has this total variance and carry.
    fn by_wing(chains: &Chains, row: usize, total: f32, carry: f32) -> Self {
        let (expiry, deviation) = (&chains.expiries[row], chains.expiries[row].deviation());
        let stretch = deviation / total.sqrt();
        let shift = expiry.carry - carry * stretch;
        Self { smile: expiry.smile, stretch, shift, deviation, log_atm: expiry.atm.ln() }
    }

    /// The log vol over that at the money. Beyond the quotes it is followed for about a deviation, and mostly upward.
    #[inline(always)]
    fn shape<S: Simd>(&self, past: &RolledChains, x: S::f32s) -> (S::f32s, LocalLine<S::f32s>) {
        let at = x * self.stretch + self.shift;
        let line = past.chains.smiles.lines::<S>(past.errors, self.smile, at, WIDTH * self.deviation);
        let beyond = line.place.beyond / self.deviation;
        let reach = line.place.beyond / (beyond * beyond + 1.0).sqrt();
        (line.smooth + (line.slope * reach).max(-0.05).min(0.3) - self.log_atm, line)
    }

    /// The standard deviations from the spot of the quote at a place, by its own vol.
    #[inline(always)]
    fn distance<S: Simd>(&self, place: &Place<S::f32s>) -> S::f32s {
        place.inside.abs() / (exp(place.quoted - self.log_atm) * self.deviation)
    }
}

/// An earlier chain, carried to one expiry.
pub(super) struct Carried {
    pub rolled: Rolled,
    /// The total variance, and the log vol, at the money.
    pub total: f32,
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
        let by_wing = [rolled.near, rolled.far].map(|row| Stretched::by_wing(chains, row, total, carry));
        let by_strike = by_wing.map(|smile| {
            // Another expiry's strikes are comparable only in standard deviations.
            let stretch = if rolled.distance == 0.0 { 1.0 } else { smile.deviation / (total + rolled.passed).sqrt() };
            Stretched { stretch, shift: since.log_return * stretch, ..smile }
        });
        Self { rolled, total, log_atm: 0.5 * (total / term.tau).ln(), carry, by_wing, by_strike }
    }

    /// The log vol on a pair of its smiles, and the line of the nearer.
    #[inline(always)]
    fn log_vol<S: Simd>(
        &self,
        past: &RolledChains,
        [near, far]: &[Stretched; 2],
        x: S::f32s,
    ) -> (S::f32s, LocalLine<S::f32s>) {
        let (mut shape, line) = near.shape::<S>(past, x);
        if self.rolled.far_share > 0.0 {
            shape += (far.shape::<S>(past, x).0 - shape) * self.rolled.far_share;
        }
        (shape + self.log_atm, line)
    }
}

/// What earlier chains say of some contracts. The arrays have a value for each chain, the last first.
pub(super) struct Readings<T> {
    /// The log of the rolled vol.
    pub log_vol: T,
    pub inputs: StrikeInputs<T>,
    /// The residuals around each against the smooth anchor.
    pub errors: [T; LAGS],
    /// The standard deviations by which each lies beyond the quotes.
    pub beyond: [T; LAGS],
    /// The standard deviations from the spot at which its strike was quoted, or else the nearest one.
    pub distances: [T; LAGS],
}

impl<T: Copy> Readings<T> {
    #[inline(always)]
    pub fn filled(value: T) -> Self {
        let lags = [value; LAGS];
        Self { log_vol: value, inputs: StrikeInputs::filled(value), errors: lags, beyond: lags, distances: lags }
    }
}

/// The earlier chains that are read for one expiry.
pub(super) struct RolledChains<'a> {
    chains: &'a Chains,
    /// Each quote's residual against the smooth anchor, where there is one.
    errors: &'a [f32],
    pub last: Carried,
    older: [Option<Carried>; LAGS - 1],
}

impl<'a> RolledChains<'a> {
    pub fn new(lookback: &Lookback<'a>, term: &Term, errors: &'a [f32]) -> Option<Self> {
        let chains = lookback.chains;
        let carried = |lag: usize| lookback.earlier.get(lag).map(|&earlier| Carried::new(chains, earlier, term));
        Some(Self { chains, errors, last: carried(0)?, older: std::array::from_fn(|lag| carried(lag + 1)) })
    }

    /// What they say at logs of strike over spot.
    #[inline(always)]
    pub fn at<S: Simd>(&self, x: S::f32s) -> Readings<S::f32s> {
        let (last, deviation, unknown) = (&self.last, self.last.total.sqrt(), S::f32s::splat(x.token(), f32::NAN));
        let (same_wing, wing) = last.log_vol::<S>(self, &last.by_wing, x);
        let (same_strike, strike) = last.log_vol::<S>(self, &last.by_strike, x);
        let (mut said, mut older_vols) = (Readings::filled(unknown), [unknown; LAGS]);
        said.log_vol = (same_wing + same_strike) * 0.5;
        (said.errors[0], said.beyond[0]) = (wing.other, wing.place.beyond / deviation);
        said.distances[0] = last.by_strike[0].distance::<S>(&strike.place);
        for (lag, carried) in (1..).zip(self.older.iter().flatten()) {
            let (older_vol, line) = carried.log_vol::<S>(self, &carried.by_wing, x);
            older_vols[lag] = tamed_lanes::<S>((older_vol - same_wing) / 0.04);
            (said.errors[lag], said.beyond[lag]) = (line.other, line.place.beyond / carried.by_wing[0].deviation);
            let own = &carried.by_strike[0];
            let place = self.chains.smiles.place::<S>(own.smile, x * own.stretch + own.shift);
            said.distances[lag] = own.distance::<S>(&place);
        }
        let half = S::f32s::splat(x.token(), 0.5);
        said.inputs = StrikeInputs {
            wing: asinh::<S>((x - last.carry) / deviation),
            over_the_money: (said.log_vol - last.log_atm) / 0.2,
            sticky: tamed_lanes::<S>((same_strike - same_wing) / 0.03),
            local_slope: tamed_lanes::<S>(wing.slope * (deviation / 0.15)),
            own_strike: tamed_lanes::<S>((strike.place.quoted - strike.smooth) / 0.015),
            was_quoted: strike.place.gap.simd_lt(SAME_STRIKE).select(half, -half),
            support: ln::<S>(strike.support + 0.02) / 1.5,
            beyond: tamed_lanes::<S>(said.beyond[0] / 0.3),
            strike_beyond: tamed_lanes::<S>(strike.place.beyond.abs() / (deviation * 0.3)),
            two_ago: older_vols[1],
            three_ago: older_vols[2],
        };
        said
    }
}
