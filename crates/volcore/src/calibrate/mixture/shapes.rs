//! The broad shape of every smile of an underlying, found together so that a thin one borrows from its neighbours.
//!
//! Each log vol is a parabola in the wing coordinate. Its three coefficients take a random walk in log time, and
//! their posterior gives each smile and its error.

use super::Expiry;
use crate::calibrate::envelope::{Block, Envelope, dot};
use crate::robust::quantile;

/// The deviations of level, skew and curvature from one expiry to the next: at once, as over earnings, and for each
/// unit of log time.
const JUMPS: [f64; 3] = [0.06, 0.015, 0.01];
const DRIFTS: [f64; 3] = [0.2, 0.04, 0.025];
/// The deviations of skew and curvature about zero, before any quote is seen.
const SPREADS: [f64; 2] = [0.25, 0.12];
/// How far a parabola is from a real smile, as a share of the vol.
const MISFIT: f64 = 0.015;
/// The standard error of a mid, as a share of its noise.
const MID_ERROR: f64 = 0.6;
const ROUNDS: usize = 3;

pub(super) struct Shape {
    /// About the deviation at the money.
    pub scale: f64,
    coefficients: [f64; 3],
    covariance: Block<3>,
    pub points: Points,
}

/// The quotes that have two sides, as log vols along the wing coordinate.
pub(super) struct Points {
    /// The place of each among the expiry's quotes.
    pub rows: Vec<usize>,
    pub wings: Vec<f64>,
    pub logs: Vec<f64>,
    pub noise: Vec<f64>,
}

impl Points {
    fn with_capacity(count: usize) -> Self {
        let [wings, logs, noise] = [(); 3].map(|()| Vec::with_capacity(count));
        Self { rows: Vec::with_capacity(count), wings, logs, noise }
    }
}

/// The wing coordinate: deviations from the money, which far out grow as their logarithm.
pub(super) fn wing(k: f64, scale: f64) -> f64 {
    let distance = k.abs() / scale;
    (distance + (1.0 + distance * distance).sqrt()).ln().copysign(k)
}

fn powers(wing: f64) -> [f64; 3] {
    [1.0, wing, wing * wing]
}

impl Shape {
    pub fn log_vol(&self, wing: f64) -> f64 {
        dot(&self.coefficients, &powers(wing))
    }

    pub fn vol(&self, k: f64) -> f64 {
        self.log_vol(wing(k, self.scale)).exp()
    }

    pub fn variance(&self, wing: f64) -> f64 {
        self.covariance.square(&powers(wing))
    }

    /// The variance of the change in log vol from one place to another.
    pub fn variance_between(&self, from: f64, to: f64) -> f64 {
        self.covariance.square(&[0.0, to - from, to * to - from * from])
    }
}

/// The shapes of expiries in order, or `None` if no quote has two sides.
pub(super) fn fit(expiries: &[Expiry]) -> Option<Vec<Shape>> {
    let mut shapes = starting_shapes(expiries)?;
    let limits: Vec<_> = expiries.iter().zip(&shapes).map(|(expiry, shape)| limits(expiry, shape.scale)).collect();

    for round in 1..=ROUNDS {
        let (mut matrix, mut right) = (prior(expiries, &shapes), vec![0.0; 3 * shapes.len()]);
        for (index, (shape, limits)) in shapes.iter().zip(&limits).enumerate() {
            let (mut block, mut pulls) = (Block::ZERO, [0.0; 3]);
            // Cauchy's weights, which begin wide because the first shapes are flat.
            let mut add = |wing: f64, log: f64, error: f64| {
                let slack = if round == 1 { 0.3 * (1.0 + wing.abs()) } else { 0.0 };
                let (usual, miss) = (9.0 * error * error + 0.01 + slack * slack, log - shape.log_vol(wing));
                let weight = usual / ((error * error + MISFIT * MISFIT) * (usual + miss * miss));
                block.add_square(&powers(wing), weight);
                pulls.iter_mut().zip(powers(wing)).for_each(|(sum, power)| *sum += weight * power * log);
            };
            let Points { wings, logs, noise, .. } = &shape.points;
            (0..wings.len()).for_each(|point| add(wings[point], logs[point], MID_ERROR * noise[point]));
            let is_broken = |limit: &&Limit| limit.side * (shape.log_vol(limit.wing) - limit.log) > -2.0 * MISFIT;
            for limit in limits.iter().filter(|limit| round > 1 && is_broken(limit)) {
                add(limit.wing, limit.log - limit.side * 4.0 * MISFIT, 4.0 * MISFIT);
            }
            matrix.add_block(3 * index, &block);
            right[3 * index..][..3].copy_from_slice(&pulls);
        }
        let factors = matrix.factor()?;
        for (shape, found) in shapes.iter_mut().zip(factors.solve(right).chunks(3)) {
            shape.coefficients.copy_from_slice(found);
        }
        if round == ROUNDS {
            let covariance = factors.inverse::<3>();
            shapes.iter_mut().enumerate().for_each(|(index, shape)| shape.covariance = covariance.block(3 * index));
        }
    }
    Some(shapes)
}

/// A quote with one side: a log vol that the smile stays below (`side` 1) or above (`side` -1).
struct Limit {
    wing: f64,
    log: f64,
    side: f64,
}

fn limits(expiry: &Expiry, scale: f64) -> Vec<Limit> {
    let one_sided = expiry.quotes.iter().filter(|quote| quote.centre().is_none());
    let sides = one_sided.flat_map(|quote| quote.sides().map(|(vol, side)| (wing(quote.k, scale), vol, side)));
    // A parabola says nothing of the far wings.
    sides.filter(|limit| limit.0.abs() < 2.0).map(|(wing, vol, side)| Limit { wing, log: vol.ln(), side }).collect()
}

/// Flat shapes at the vol near the money. An expiry without one takes that of the nearest before it, or of the first.
fn starting_shapes(expiries: &[Expiry]) -> Option<Vec<Shape>> {
    let near_the_money = |expiry: &Expiry| {
        let weighed = expiry.quotes.iter().filter_map(|quote| {
            let (vol, noise) = quote.centre()?;
            let distance = quote.k.powi(2) / (vol * vol * expiry.tau);
            Some((vol, 1.0 / ((noise * noise + 0.01) * (1.0 + distance).powi(2))))
        });
        Some(quantile(weighed, 0.5)).filter(|vol| vol.is_finite())
    };
    let vols: Vec<_> = expiries.iter().map(near_the_money).collect();
    let mut vol = *vols.iter().flatten().next()?;
    let shape = |(expiry, own): (&Expiry, Option<f64>)| {
        vol = own.unwrap_or(vol);
        let (scale, mut points) = (vol * expiry.tau.sqrt(), Points::with_capacity(expiry.quotes.len()));
        for (row, quote) in expiry.quotes.iter().enumerate() {
            if let Some((centre, noise)) = quote.centre() {
                points.rows.push(row);
                points.wings.push(wing(quote.k, scale));
                points.logs.push(centre.ln());
                points.noise.push(noise);
            }
        }
        Shape { scale, coefficients: [vol.ln(), 0.0, 0.0], covariance: Block::ZERO, points }
    };
    Some(expiries.iter().zip(vols).map(shape).collect())
}

/// The precision of the coefficients apart from the quotes, given the shapes so far.
fn prior(expiries: &[Expiry], shapes: &[Shape]) -> Envelope {
    let mut matrix = Envelope::banded(3 * expiries.len(), 3);
    for (index, pair) in expiries.windows(2).enumerate() {
        let elapsed = (pair[1].tau / pair[0].tau).ln();
        let variances = [0, 1, 2].map(|order| JUMPS[order].powi(2) + DRIFTS[order].powi(2) * elapsed);
        // Student's weights: across an event that changes the smile out of all measure, little is borrowed.
        let step = |order: usize| shapes[index + 1].coefficients[order] - shapes[index].coefficients[order];
        let surprise: f64 = (0..3).map(|order| step(order).powi(2) / variances[order]).sum();
        let loosened = (surprise / 4.0).max(1.0);
        for (order, variance) in variances.into_iter().enumerate() {
            matrix.add_square(3 * index + order, &[1.0, 0.0, 0.0, -1.0], 1.0 / (loosened * variance));
        }
    }
    for index in 0..expiries.len() {
        for (order, spread) in (1..).zip(SPREADS) {
            matrix.add_square(3 * index + order, &[1.0 / spread], 1.0 / expiries.len() as f64);
        }
    }
    matrix
}
