//! The smooth anchor: a baseline smile for each expiry, and earlier days' residuals against theirs, smoothed.

use super::smiles::{Smiles, padded};
use super::{Strikes, asinh, in_shares, rows_of, tamed};
use crate::pricing::black;
use crate::simd::{Level, load, store};
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use std::f32::consts::TAU;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

const KNOTS: [f32; 6] = [-3.0, -2.0, -1.0, 0.0, 0.6, 1.2];
/// The functions of the wing that a baseline smile is a sum of.
pub const BENDS: usize = KNOTS.len() + 2;
/// The log residual beyond which a quote is more likely bad than a market, and fades from the average.
const JUNK: f32 = 0.3;
/// Residuals are binned by wing, and by the log of years from a day to three years.
const WINGS: Axis = Axis { first: -4.0, last: 2.4, cells: 65 };
const TERMS: Axis = Axis { first: -5.899_897_6, last: 1.098_612_3, cells: 48 };
/// The cells of the longer axis, in whole vectors.
const CELLS: usize = 80;
const NEGLIGIBLE: f32 = 1e-7;
const SMOOTHERS: [Smoother; 4] = [
    Smoother { wing_width: 0.25, term_width: 0.3, half_life: 4.0, prior_weight: 0.1 },
    Smoother { wing_width: 0.1, term_width: 0.15, half_life: 4.0, prior_weight: 0.1 },
    Smoother { wing_width: 0.5, term_width: 0.5, half_life: 0.4, prior_weight: 1.0 },
    Smoother { wing_width: 0.18, term_width: 0.17, half_life: 0.4, prior_weight: 0.5 },
];
/// Each smoother's kernels along the wings and along the terms.
static KERNELS: LazyLock<[[Vec<Line>; 2]; 4]> =
    LazyLock::new(|| SMOOTHERS.map(|one| [WINGS.kernel(one.wing_width), TERMS.kernel(one.term_width)]));

type Line = [f32; CELLS];
/// Along the wings: weighted sums of residuals, and sums of their weights.
type Sums = [Line; 2];

/// One way to average earlier days' residuals. Each falls back on the one before it where quotes are few.
struct Smoother {
    wing_width: f32,
    term_width: f32,
    /// In days with quotes.
    half_life: f32,
    prior_weight: f32,
}

struct Axis {
    first: f32,
    last: f32,
    cells: usize,
}

/// A value's cell, and the share of it that goes to the next.
#[derive(Clone, Copy)]
struct Cell(usize, f32);

impl Axis {
    fn step(&self) -> f32 {
        (self.last - self.first) / (self.cells - 1) as f32
    }

    fn cell(&self, value: f32) -> Cell {
        let position = ((value - self.first) / self.step()).max(0.0).min(self.cells as f32 - 1.001);
        Cell(position as usize, position - position as u32 as f32)
    }

    /// For each cell, a Gaussian around it that is cut off at five widths.
    fn kernel(&self, width: f32) -> Vec<Line> {
        let weight = |distance: f32| if distance < 4.9999 { (-0.5 * distance * distance).exp() } else { 0.0 };
        let line = |cell: usize| std::array::from_fn(|other| weight(cell.abs_diff(other) as f32 * self.step() / width));
        (0..self.cells).map(line).collect()
    }
}

impl Cell {
    fn read(self, line: &Line) -> f32 {
        (1.0 - self.1) * line[self.0] + self.1 * line[self.0 + 1]
    }
}

/// A constant, a line, and rounded hinges.
pub fn bends(wing: f32) -> [f32; BENDS] {
    let mut bends = [1.0; BENDS];
    bends[1] = wing;
    for (bend, knot) in bends[2..].iter_mut().zip(KNOTS) {
        *bend = 0.5 * (((wing - knot) * (wing - knot) + 0.35 * 0.35).sqrt() + wing - knot);
    }
    bends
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
    /// The wing of a log of strike over spot, that wing's cell, and the log vol there.
    fn at(&self, x: f32) -> (f32, Cell, f32) {
        let wing = asinh(x / self.deviation);
        let held = wing.max(self.wings.0).min(self.wings.1);
        let log_vol = bends(held).iter().zip(self.coefficients).map(|(bend, factor)| bend * factor).sum();
        (wing, WINGS.cell(held), log_vol)
    }
}

inputs! {
    /// A contract on its anchor.
    #[derive(bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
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
        /// The two values of `near_the_tick` at the anchor's vol.
        cheapness,
        tick_lift,
    }
}

impl Placed {
    /// The part of the log vol that comes from earlier days' residuals.
    pub fn residual(&self) -> f32 {
        self.smoother_0 + self.smoother_1 + self.smoother_2 + self.smoother_3
    }
}

/// Two measures of how near an option's price is to the smallest tick, where quotes stick and vols climb.
///
/// The first is its log price, in hundreds of cents. The second is a rounded hinge in how far the standard deviation
/// at which it is worth five cents lies above its own.
pub fn near_the_tick(x: f32, deviation: f32, spot_in_cents: f64) -> (f32, f32) {
    let price = black::time_value(x.into(), deviation.into()) * spot_in_cents / 100.0;
    // Far from the money the price is near `spot |x| exp(x / 2) density(z) / (z (z² + 3))`, with `z = |x| / deviation`.
    // From one to four, that `z` is a straight line in this root.
    let root = ((spot_in_cents as f32 * x.abs() / (5.0 * TAU.sqrt())).ln() + 0.5 * x + 2.0).sqrt();
    let excess = x.abs() / ((1.655 * root - 2.262).max(0.5) * deviation) - 0.88;
    ((price as f32).clamp(0.007, 3.0).ln() / 1.5, tamed(((excess * excess + 0.005).sqrt() + excess) / 0.14))
}

/// Earlier days' quotes against their baselines.
pub struct Residuals {
    pub smiles: Arc<Smiles>,
    /// The log of each quote's vol over its baseline's, or NaN.
    pub(super) errors: Vec<f32>,
    /// Each smile's term and binned residuals, unless it has no baseline.
    binned: Vec<Option<(Cell, Sums)>>,
    /// The smiles of each day.
    days: Vec<Range<usize>>,
}

impl Residuals {
    /// `days` lists runs of smiles in order, and `baselines` has one for each smile in those.
    pub fn new(smiles: Arc<Smiles>, days: Vec<Range<usize>>, baselines: &[Baseline], threads: usize) -> Self {
        let mut own = vec![None; smiles.count()];
        days.iter().flat_map(Range::clone).zip(baselines).for_each(|(smile, baseline)| own[smile] = Some(baseline));
        let mut errors = padded(smiles.starts[smiles.count()] as usize, f32::NAN);
        let shares = in_shares(&smiles.starts, (&mut errors, 1), threads, |share, errors| {
            let first = smiles.starts[share.start] as usize;
            let bin = |smile: usize| {
                let (baseline, mut sums) = (own[smile]?, [[0.0; CELLS]; 2]);
                for row in rows_of(&smiles.starts, smile) {
                    let (_, Cell(cell, above), log_vol) = baseline.at(smiles.x[row]);
                    let error = smiles.y[row] - log_vol;
                    let trust = 1.0 / (1.0 + (error / JUNK).powi(4));
                    for (line, value) in sums.iter_mut().zip([trust * error, trust]) {
                        line[cell] += (1.0 - above) * value;
                        line[cell + 1] += above * value;
                    }
                    errors[row - first] = error;
                }
                Some((TERMS.cell(baseline.term), sums))
            };
            share.map(bin).collect::<Vec<_>>()
        });
        Self { binned: shares.concat(), smiles, errors, days }
    }

    pub fn days(&self) -> usize {
        self.days.len()
    }
}

/// The residuals of some days around one term, under each smoother.
#[simd]
fn smoothed<S: Simd>(simd: S, residuals: &Residuals, days: Range<usize>, term: Cell) -> [Sums; 4] {
    let mut smoothed = [[[0.0; CELLS]; 2]; 4];
    for ((smoother, [wings, terms]), out) in SMOOTHERS.iter().zip(&*KERNELS).zip(&mut smoothed) {
        let (mut along, mut sums, mut fading) = ([0.0; CELLS], [[0.0; CELLS]; 2], 1.0);
        add(simd, &mut along, &terms[term.0], 1.0 - term.1);
        add(simd, &mut along, &terms[term.0 + 1], term.1);
        for smiles in residuals.days[days.clone()].iter().rev() {
            for (own_term, binned) in residuals.binned[smiles.clone()].iter().flatten() {
                let weight = fading * own_term.read(&along);
                if weight > NEGLIGIBLE {
                    add(simd, &mut sums[0], &binned[0], weight);
                    add(simd, &mut sums[1], &binned[1], weight);
                }
            }
            fading *= (-smoother.half_life.recip()).exp2();
        }
        for (cell, kernel) in wings.iter().enumerate().filter(|&(cell, _)| sums[1][cell] > 0.0) {
            add(simd, &mut out[0], kernel, sums[0][cell]);
            add(simd, &mut out[1], kernel, sums[1][cell]);
        }
    }
    smoothed
}

#[inline(always)]
fn add<S: Simd>(simd: S, total: &mut Line, line: &Line, weight: f32) {
    for at in (0..CELLS).step_by(S::f32s::LEN) {
        store::<S>(load(simd, total, at) + load(simd, line, at) * weight, total, at);
    }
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

/// Writes each contract's `Placed` values to a row of `out`.
pub fn place(request: &Request, out: &mut [f32], level: Level, threads: usize) {
    let (strikes, width) = (request.strikes, Placed::NAMES.len());
    in_shares(strikes.starts, (out, width), threads, |expiries, out| {
        let mut rows = out.chunks_exact_mut(width);
        for expiry in expiries {
            let (baseline, root) = (&request.baselines[expiry], request.taus[expiry].sqrt() as f32);
            let lines = request.history.map(|(residuals, days)| {
                dispatch!(level, simd => smoothed(simd, residuals, days[expiry].clone(), TERMS.cell(baseline.term)))
            });
            for ((_, x), row) in strikes.moneyness(expiry).zip(&mut rows) {
                let (wing, cell, log_vol) = baseline.at(x);
                let (mut steps, mut expected, mut support) = ([0.0; 4], 0.0, 0.0);
                for ((step, smoother), [sums, weights]) in steps.iter_mut().zip(&SMOOTHERS).zip(lines.iter().flatten())
                {
                    support = cell.read(weights) + smoother.prior_weight;
                    *step = (cell.read(sums) + smoother.prior_weight * expected) / support - expected;
                    expected += *step;
                }
                let ([smoother_0, smoother_1, smoother_2, smoother_3], log_vol) = (steps, log_vol + expected);
                let (cheapness, tick_lift) =
                    near_the_tick(x, log_vol.exp() * root, strikes.spots[expiry] / request.cent);
                let placed = Placed {
                    wing,
                    log_vol,
                    smoother_0,
                    smoother_1,
                    smoother_2,
                    smoother_3,
                    support,
                    cheapness,
                    tick_lift,
                };
                row.copy_from_slice(&placed.values());
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lift_is_the_same_wherever_an_option_is_worth_five_cents() {
        for (x, spot) in [(-0.9, 140_000.0), (-0.1, 45_000.0), (0.08, 140_000.0), (-0.3, 5_000.0)] {
            let deviation = black::deviation(x, 5.0 / spot).unwrap() as f32;
            let lift = |factor: f32| near_the_tick(x as f32, factor * deviation, spot).1;
            assert!((lift(1.0) - 1.19).abs() < 0.15, "{x}: {}", lift(1.0));
            assert!(lift(0.8) > 2.0 && lift(2.0) < 0.06);
        }
    }
}
