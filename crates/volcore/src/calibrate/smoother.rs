//! A robust penalised spline (Eilers and Marx, 1996), which also says what each point would be
//! expected to be from the others alone.

use super::envelope::{Block, Envelope, dot};
use crate::robust;
use std::ops::Range;

/// The segments of the first curve that is tried.
const MOST_SEGMENTS: usize = 24;
/// Finer curves are tried if there are outliers or the loss for each point is above this, and must gain this much.
const GOOD_LOSS: f64 = 0.4;
const LEAST_GAIN: f64 = 3.0;
/// Powers of ten of the penalty, against the weight of the points in one segment.
const STIFFNESSES: [f64; 6] = [-2.5, -1.5, -0.5, 0.5, 2.0, 3.5];
/// A point this many standard errors from the others' curve keeps half its weight.
const OUTLIER: f64 = 4.0;
/// A point within this many keeps all of it.
const UNREMARKABLE: f64 = 1.5;
/// The share of its neighbours' surprise that counts as the scatter about an outlier.
const NEIGHBOURS_SHARE: f64 = 0.7;
/// Points never count as more exact than this share of their stated noise.
const LEAST_SCATTER: f64 = 0.35;

pub struct Smoothed {
    basis: Basis,
    coefficients: Vec<f64>,
    covariance: Envelope,
    pub points: Vec<Point>,
    /// The points' true noise over their stated noise.
    pub scatter: f64,
    /// How badly it predicts the points left out.
    loss: f64,
}

#[derive(Clone, Copy)]
pub struct Point {
    /// The value expected from the other points alone.
    pub expected: f64,
    /// The variance of `expected`, for a `scatter` of one.
    pub variance: f64,
    /// The share of its weight that the point keeps: near one, or near zero for an outlier.
    pub trust: f64,
}

#[derive(Clone, Copy)]
struct Basis {
    start: f64,
    step: f64,
    segments: usize,
}

impl Basis {
    /// The first of the four cubic B-splines that reach `x`, and their values.
    fn at(&self, x: f64) -> (usize, [f64; 4]) {
        let position = ((x - self.start) / self.step).clamp(0.0, self.segments as f64);
        let first = (position as usize).min(self.segments - 1);
        let (t, rest) = (position - first as f64, 1.0 + first as f64 - position);
        let inner = |t: f64| 4.0 + t * t * (3.0 * t - 6.0);
        (first, [rest.powi(3), inner(t), inner(rest), t.powi(3)].map(|value| value * (1.0 / 6.0)))
    }
}

impl Smoothed {
    /// The curve, which is level beyond the points.
    pub fn at(&self, x: f64) -> f64 {
        let (first, values) = self.basis.at(x);
        dot(&values, &self.coefficients[first..first + 4])
    }

    /// The variance of the curve.
    pub fn variance(&self, x: f64) -> f64 {
        let (first, values) = self.basis.at(x);
        self.scatter.powi(2) * self.covariance.block(first).square(&values)
    }

    fn agrees_with(&self, trust: &[f64]) -> bool {
        self.points.iter().zip(trust).all(|(point, trust)| (point.trust - trust).abs() < 0.1)
    }

    fn trusts(&self) -> Vec<f64> {
        self.points.iter().map(|point| point.trust).collect()
    }
}

/// The share of its weight that a point keeps, when it lies this many standard errors from where it was expected.
pub fn trust_at(surprise: f64) -> f64 {
    1.0 / (1.0 + (surprise / OUTLIER).powi(6))
}

/// The trust that one point deserves, given how surprising its neighbours are.
fn trust_among(surprises: &[f64], index: usize, scatter: f64, is_left_out: bool) -> f64 {
    let worst = |side: &[f64]| side.iter().copied().reduce(f64::max);
    let (own, after) = (surprises[index], &surprises[index + 1..]);
    let sides = [worst(&surprises[index.saturating_sub(2)..index]), worst(&after[..after.len().min(2)])];
    if is_left_out {
        // Where the curve still misses the neighbours on both sides, it is the curve that is wrong.
        let local = sides.into_iter().flatten().reduce(f64::min).unwrap_or(0.0);
        trust_at(own / scatter.max(NEIGHBOURS_SHARE * local))
    } else {
        // An outlier makes its neighbours look wrong too, so only the worst of a neighbourhood is judged in full.
        let blame = (own / sides.into_iter().flatten().fold(own, f64::max)).powi(2);
        trust_at(blame * own / scatter)
    }
}

/// Smooths finite points in order of `x`. The stiffness is the one that best predicts points left out.
pub fn smooth(x: &[f64], y: &[f64], noise: &[f64]) -> Option<Smoothed> {
    if x.is_empty() || ![x, y, noise].into_iter().flatten().all(|value| value.is_finite()) {
        return None;
    }
    let segments = (x.len() / 2).clamp(1, MOST_SEGMENTS);
    let data = Data::new(x, y, noise, segments);
    // Outliers stand out best from a stiff curve, which cannot bend toward them.
    let all = data.weigh(vec![1.0; x.len()]);
    let mut best = data.search(data.judge(data.fit(&all, STIFFNESSES[3])?, &all), &STIFFNESSES)?;
    // A curve that still misses may be too coarse, as at the sharp turn of a merger's smile.
    for finer in [2, 4, 8].map(|times| times * segments) {
        let is_good = best.loss < GOOD_LOSS * x.len() as f64 && best.points.iter().all(|point| point.trust > 0.5);
        if is_good || finer > 4 * x.len() {
            break;
        }
        let data = Data::new(x, y, noise, finer);
        let all = data.weigh(vec![1.0; x.len()]);
        let fit = data.search(data.judge(data.fit(&all, STIFFNESSES[1])?, &all), &STIFFNESSES[..3])?;
        if fit.loss > best.loss - LEAST_GAIN {
            break;
        }
        best = fit;
    }
    Some(best)
}

struct Data<'a> {
    basis: Basis,
    /// The values of the four B-splines at each point.
    rows: Vec<[f64; 4]>,
    /// Each segment that has points, with their places.
    runs: Vec<(usize, Range<usize>)>,
    y: &'a [f64],
    precisions: Vec<f64>,
    /// The weight of the points in one segment.
    typical: f64,
    /// The squares of the coefficients' third differences, which leave parabolas free.
    roughness: Envelope,
    /// Faint penalties of lower order, which only settle what too few points leave open.
    faint: Envelope,
}

/// The normal equations of the points, at one trust in each.
struct Weighed {
    trust: Vec<f64>,
    matrix: Envelope,
    right: Vec<f64>,
}

impl<'a> Data<'a> {
    fn new(x: &[f64], y: &'a [f64], noise: &[f64], segments: usize) -> Self {
        let basis = Basis { start: x[0], step: (x[x.len() - 1] - x[0]).max(1e-9) / segments as f64, segments };
        let precisions: Vec<_> = noise.iter().map(|noise| noise.powi(-2)).collect();
        let typical = robust::median(precisions.iter().copied()) * x.len() as f64 / segments as f64;
        let mut roughness = Envelope::banded(segments + 3, 3);
        let mut faint = roughness.clone();
        (0..segments).for_each(|first| roughness.add_square(first, &[1.0, -3.0, 3.0, -1.0], 1.0));
        (0..segments + 1).for_each(|first| faint.add_square(first, &[1.0, -2.0, 1.0], 1e-6 * typical));
        (0..segments + 2).for_each(|first| faint.add_square(first, &[1.0, -1.0], 1e-9 * typical));
        let (firsts, rows): (Vec<_>, _) = x.iter().map(|&x| basis.at(x)).unzip();
        let mut end = 0;
        let run = |run: &[usize]| {
            end += run.len();
            (run[0], end - run.len()..end)
        };
        Self {
            basis,
            rows,
            runs: firsts.chunk_by(usize::eq).map(run).collect(),
            y,
            precisions,
            typical,
            roughness,
            faint,
        }
    }

    fn weight(&self, trust: &[f64], index: usize) -> f64 {
        trust[index].max(1e-6) * self.precisions[index]
    }

    fn weigh(&self, trust: Vec<f64>) -> Weighed {
        let (mut matrix, mut right) = (self.faint.clone(), vec![0.0; self.basis.segments + 3]);
        for (first, places) in &self.runs {
            let (mut block, mut pulls) = (Block::ZERO, [0.0; 4]);
            for index in places.clone() {
                let (weight, values) = (self.weight(&trust, index), &self.rows[index]);
                block.add_square(values, weight);
                pulls.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value * self.y[index]);
            }
            matrix.add_block(*first, &block);
            right[*first..].iter_mut().zip(pulls).for_each(|(sum, pull)| *sum += pull);
        }
        Weighed { trust, matrix, right }
    }

    /// The best fit among some stiffnesses, from a first one.
    fn search(&self, mut best: Smoothed, stiffnesses: &[f64]) -> Option<Smoothed> {
        for _ in 0..2 {
            let weighed = self.weigh(self.settle(best, stiffnesses[stiffnesses.len() / 3])?.trusts());
            let fits = stiffnesses.iter().filter_map(|&stiffness| Some((stiffness, self.fit(&weighed, stiffness)?)));
            let scored = fits.map(|(stiffness, fit)| (self.misprediction(&fit, &weighed.trust), stiffness, fit));
            let (_, stiffness, fit) = scored.min_by(|a, b| a.0.total_cmp(&b.0))?;
            best = self.judge(fit, &weighed);
            if best.agrees_with(&weighed.trust) {
                break;
            }
            best = self.settle(best, stiffness)?;
        }
        best.loss = self.misprediction(&best, &vec![1.0; self.y.len()]);
        Some(best)
    }

    /// Fits and judges in turn, until the trust in each point stays as it is.
    fn settle(&self, mut fit: Smoothed, stiffness: f64) -> Option<Smoothed> {
        for _ in 0..4 {
            let weighed = self.weigh(fit.trusts());
            fit = self.judge(self.fit(&weighed, stiffness)?, &weighed);
            if fit.agrees_with(&weighed.trust) {
                break;
            }
        }
        Some(fit)
    }

    fn misprediction(&self, fit: &Smoothed, trust: &[f64]) -> f64 {
        // The losses are logarithms, so those of points in full trust are taken of their product.
        let (mut loss, mut product) = (0.0, 1.0);
        for (index, point) in fit.points.iter().enumerate() {
            let miss = 1.0 + (self.y[index] - point.expected).powi(2) * self.precisions[index];
            if trust[index] == 1.0 && product * miss < f64::MAX {
                product *= miss;
            } else {
                loss += trust[index].max(0.2) * miss.ln();
            }
        }
        loss + f64::ln(product)
    }

    fn fit(&self, weighed: &Weighed, stiffness: f64) -> Option<Smoothed> {
        let mut matrix = weighed.matrix.clone();
        matrix.add_multiple(&self.roughness, self.typical * 10f64.powf(stiffness));
        let factors = matrix.factor()?;
        let coefficients = factors.solve(weighed.right.clone());
        let covariance = factors.inverse::<3>();
        let mut points = Vec::with_capacity(self.rows.len());
        for (first, places) in &self.runs {
            let (block, own) = (covariance.block(*first), &coefficients[*first..first + 4]);
            points.extend(places.clone().map(|index| {
                let (variance, fitted) = (block.square(&self.rows[index]), dot(&self.rows[index], own));
                let inflation = 1.0 / (1.0 - self.weight(&weighed.trust, index) * variance).max(1e-9);
                let expected = self.y[index] - (self.y[index] - fitted) * inflation;
                Point { expected, variance: variance * inflation, trust: 1.0 }
            }));
        }
        Some(Smoothed { basis: self.basis, coefficients, covariance, points, scatter: 1.0, loss: 0.0 })
    }

    /// The fit with its scatter, and the trust that each point deserves.
    fn judge(&self, mut fit: Smoothed, weighed: &Weighed) -> Smoothed {
        let surprise = |(index, point): (usize, &Point)| {
            (self.y[index] - point.expected).abs() / (1.0 / self.precisions[index] + point.variance).sqrt()
        };
        let surprises: Vec<_> = fit.points.iter().enumerate().map(surprise).collect();
        fit.scatter = (robust::DEVIATIONS_PER_MEDIAN * robust::median(surprises.iter().copied())).max(LEAST_SCATTER);
        for (index, point) in fit.points.iter_mut().enumerate() {
            if surprises[index] > UNREMARKABLE * fit.scatter {
                point.trust = trust_among(&surprises, index, fit.scatter, weighed.trust[index] < 0.5);
            }
        }
        fit
    }
}
