//! The smooth anchor: a baseline smile for each expiry, and earlier days' residuals against theirs, smoothed.

use super::smiles::Smiles;
use super::smoothing::{Binned, Kernel, Sums, wing_positions};
use super::tails::tail_inputs;
use super::{Strikes, asinh, in_lanes, in_shares, rows_of, vector_of};
use crate::simd::{Level, math::exp};
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

const KNOTS: [f32; 6] = [-3.0, -2.0, -1.0, 0.0, 0.6, 1.2];
/// The functions of the wing that a baseline smile is a sum of.
pub const BENDS: usize = KNOTS.len() + 2;
/// The log residual beyond which a quote is more likely bad than a market, and fades from the average.
const JUNK: f32 = 0.3;
const SMOOTHERS: [Smoother; 4] = [
    Smoother { widths: (0.25, 0.3), half_life: 4.0, prior_weight: 0.1 },
    Smoother { widths: (0.1, 0.15), half_life: 4.0, prior_weight: 0.1 },
    Smoother { widths: (0.5, 0.5), half_life: 0.4, prior_weight: 1.0 },
    Smoother { widths: (0.18, 0.17), half_life: 0.4, prior_weight: 0.5 },
];
static KERNELS: LazyLock<[Kernel; 4]> = LazyLock::new(|| SMOOTHERS.map(|one| Kernel::new(one.widths)));

/// One way to average earlier days' residuals. Each falls back on the one before it where quotes are few.
struct Smoother {
    /// Along the wings, and along the terms.
    widths: (f32, f32),
    /// In days with quotes.
    half_life: f32,
    prior_weight: f32,
}

/// A constant, a line, and rounded hinges.
#[inline(always)]
fn bends<S: Simd>(wings: S::f32s) -> [S::f32s; BENDS] {
    let mut bends = [S::f32s::splat(wings.token(), 1.0); BENDS];
    bends[1] = wings;
    for (bend, knot) in bends[2..].iter_mut().zip(KNOTS) {
        let past = wings - knot;
        *bend = ((past * past + 0.35 * 0.35).sqrt() + past) * 0.5;
    }
    bends
}

/// The bends at each wing.
#[simd]
pub fn bends_at<S: Simd>(simd: S, wings: &[f64]) -> Vec<[f32; BENDS]> {
    let mut rows = Vec::with_capacity(wings.len());
    for wings in wings.chunks(S::f32s::LEN) {
        let bends = bends::<S>(vector_of(simd, wings.iter().map(|&wing| wing as f32)));
        rows.extend((0..wings.len()).map(|lane| bends.map(|bend| bend[lane])));
    }
    rows
}

/// An expiry's smile before any quote is read.
pub struct Baseline {
    /// The standard deviation to expiry at the day's level of vol.
    pub deviation: f32,
    /// The log of its term, held within what training saw.
    pub term: f32,
    /// The coefficients of the `bends` in its log vol.
    pub coefficients: [f32; BENDS],
    /// The wings beyond which it is flat.
    pub wings: (f32, f32),
}

impl Baseline {
    /// The wings of logs of strike over spot, the same held within its range, and the log vols there.
    #[inline(always)]
    fn at<S: Simd>(&self, x: S::f32s) -> [S::f32s; 3] {
        let wings = asinh::<S>(x / self.deviation);
        let (held, mut log_vols) = (wings.max(self.wings.0).min(self.wings.1), S::f32s::splat(x.token(), 0.0));
        for (bend, factor) in bends::<S>(held).into_iter().zip(self.coefficients) {
            log_vols += bend * factor;
        }
        [wings, held, log_vols]
    }
}

inputs! {
    /// A contract on its anchor.
    Placed {
        /// The inverse hyperbolic sine of its standard deviations from the spot.
        wing,
        /// The log of the anchor's vol.
        log_vol,
        /// What each smoother of earlier days' residuals adds to that, after those before it.
        smoother_0,
        smoother_1,
        smoother_2,
        smoother_3,
        /// The weight of the quotes under the last smoother.
        support,
        /// Two of the `TailInputs` at the anchor's vol.
        cheapness,
        tick_lift,
    }
}

/// The values of `Placed` for one contract.
pub type PlacedRow = [f32; Placed::NAMES.len()];

impl Placed {
    /// Some contracts' rows as vectors.
    #[inline(always)]
    pub(super) fn in_lanes<S: Simd>(simd: S, rows: &[PlacedRow]) -> Placed<S::f32s> {
        let mut columns = [S::f32s::splat(simd, 0.0); Self::NAMES.len()];
        for (column, values) in columns.iter_mut().enumerate() {
            *values = vector_of(simd, rows.iter().map(|row| row[column]));
        }
        let [wing, log_vol, smoother_0, smoother_1, smoother_2, smoother_3, support, cheapness, tick_lift] = columns;
        Placed { wing, log_vol, smoother_0, smoother_1, smoother_2, smoother_3, support, cheapness, tick_lift }
    }
}

/// Earlier days' quotes against their baselines.
pub struct Residuals {
    pub smiles: Arc<Smiles>,
    /// The log of each quote's vol over its baseline's, or NaN.
    pub(super) errors: Vec<f32>,
    /// Each smile's binned residuals, unless it has no baseline.
    binned: Vec<Option<Binned>>,
    /// The smiles of each day.
    days: Vec<Range<usize>>,
}

impl Residuals {
    /// `days` lists runs of smiles in order, and `baselines` has one for each smile in those.
    pub fn new(
        smiles: Arc<Smiles>,
        days: Vec<Range<usize>>,
        baselines: &[Baseline],
        level: Level,
        threads: usize,
    ) -> Self {
        let mut own = vec![None; smiles.count()];
        days.iter().flat_map(Range::clone).zip(baselines).for_each(|(smile, baseline)| own[smile] = Some(baseline));
        let mut errors = vec![f32::NAN; smiles.x.len()];
        let shares = in_shares(&smiles.starts, (&mut errors, 1), threads, |share, errors| {
            let first = smiles.starts[share.start] as usize;
            let bin = |smile: usize| {
                let (baseline, rows) = (own[smile]?, rows_of(&smiles.starts, smile));
                let (errors, quotes) = (&mut errors[rows.start - first..rows.end - first], smiles.quotes(smile));
                Some(dispatch!(level, simd => binned(simd, baseline, quotes, errors)))
            };
            share.map(bin).collect::<Vec<_>>()
        });
        Self { binned: shares.concat(), smiles, errors, days }
    }

    pub fn days(&self) -> usize {
        self.days.len()
    }
}

/// Writes the residuals of a smile's quotes against its baseline, and returns them binned.
#[simd]
fn binned<S: Simd>(simd: S, baseline: &Baseline, (x, y): (&[f32], &[f32]), errors: &mut [f32]) -> Binned {
    let mut binned = Binned::new(baseline.term);
    for rows in in_lanes::<S>(0..x.len()) {
        let [_, wings, log_vols] = baseline.at::<S>(vector_of(simd, x[rows.clone()].iter().copied()));
        let misses = vector_of(simd, y[rows.clone()].iter().copied()) - log_vols;
        let squares = (misses / JUNK) * (misses / JUNK);
        let (trusts, positions) = ((squares * squares + 1.0).recip(), wing_positions::<S>(wings));
        for (lane, error) in errors[rows].iter_mut().enumerate() {
            binned.add(positions[lane], misses[lane], trusts[lane]);
            *error = misses[lane];
        }
    }
    binned
}

/// The residuals of some days around one term, under each smoother.
#[inline(always)]
fn smoothed<S: Simd>(simd: S, residuals: &Residuals, days: Range<usize>, term: f32) -> [Sums; 4] {
    let mut smoothed = [Sums::EMPTY; 4];
    for ((smoother, kernel), out) in SMOOTHERS.iter().zip(&*KERNELS).zip(&mut smoothed) {
        let (mut around, mut fading, kept) = (kernel.around(simd, term), 1.0, (-smoother.half_life.recip()).exp2());
        for smiles in residuals.days[days.clone()].iter().rev() {
            for smile in residuals.binned[smiles.clone()].iter().flatten() {
                around.add(smile, fading);
            }
            fading *= kept;
        }
        *out = around.sums();
    }
    smoothed
}

/// Expiries whose contracts are to be anchored.
pub struct Request<'a> {
    pub strikes: &'a Strikes<'a>,
    pub baselines: &'a [Baseline],
    pub taus: &'a [f64],
    /// The residuals, with the days among them that each expiry may read.
    pub history: Option<(&'a Residuals, &'a [Range<usize>])>,
    /// The last decimal place of prices.
    pub cent: f64,
}

/// Writes each contract's `Placed` values to its row.
pub fn place(request: &Request, out: &mut [PlacedRow], level: Level, threads: usize) {
    in_shares(request.strikes.starts, (out, 1), threads, |expiries, out| {
        dispatch!(level, simd => place_share(simd, request, expiries, out));
    });
}

#[simd]
fn place_share<S: Simd>(simd: S, request: &Request, expiries: Range<usize>, out: &mut [PlacedRow]) {
    let (strikes, mut rows, zero) = (request.strikes, out.iter_mut(), S::f32s::splat(simd, 0.0));
    for expiry in expiries {
        let (baseline, root) = (&request.baselines[expiry], request.taus[expiry].sqrt() as f32);
        let mut lines = None;
        if let Some((residuals, days)) = request.history {
            lines = Some(smoothed(simd, residuals, days[expiry].clone(), baseline.term));
        }
        for contracts in in_lanes::<S>(rows_of(strikes.starts, expiry)) {
            let x = vector_of(simd, strikes.moneyness(expiry, contracts.clone()));
            let [wing, held, log_vol] = baseline.at::<S>(x);
            let (positions, mut steps, mut expected, mut support) = (wing_positions::<S>(held), [zero; 4], zero, zero);
            for ((step, smoother), sums) in steps.iter_mut().zip(&SMOOTHERS).zip(lines.iter().flatten()) {
                let mean;
                (mean, support) = sums.mean_at::<S>(positions, expected, smoother.prior_weight);
                *step = mean - expected;
                expected += *step;
            }
            let ([smoother_0, smoother_1, smoother_2, smoother_3], log_vol) = (steps, log_vol + expected);
            let tail = tail_inputs::<S>(x, exp(log_vol) * root, (strikes.spots[expiry] / request.cent) as f32);
            let (cheapness, tick_lift) = (tail.cheapness, tail.tick_lift);
            let placed =
                Placed { wing, log_vol, smoother_0, smoother_1, smoother_2, smoother_3, support, cheapness, tick_lift };
            let columns = placed.values();
            for (lane, row) in (0..contracts.len()).zip(&mut rows) {
                *row = std::array::from_fn(|column| columns[column][lane]);
            }
        }
    }
}
