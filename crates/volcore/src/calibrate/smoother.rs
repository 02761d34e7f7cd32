//! A robust penalised spline (Eilers and Marx, 1996), which also says what each point would be
//! expected to be from the others alone.

use crate::robust;
use nalgebra::{DMatrix, DVector};

const MOST_SEGMENTS: usize = 24;
/// Powers of ten of the penalty, against the weight of the points in one segment.
const STIFFNESSES: [f64; 6] = [-2.5, -1.5, -0.5, 0.5, 2.0, 3.5];
/// A point this many standard errors from the others' curve keeps half its weight.
const OUTLIER: f64 = 4.0;
/// Points never count as more exact than this share of their stated noise.
const LEAST_SCATTER: f64 = 0.35;

pub struct Smoothed {
    basis: Basis,
    coefficients: DVector<f64>,
    pub points: Vec<Point>,
    /// The points' true noise over their stated noise.
    pub scatter: f64,
}

#[derive(Clone, Copy)]
pub struct Point {
    /// From the other points alone, with its variance for a `scatter` of one.
    pub expected: f64,
    pub variance: f64,
    /// Near one, or near zero for an outlier.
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
        (first, [rest.powi(3), inner(t), inner(rest), t.powi(3)].map(|value| value / 6.0))
    }
}

impl Smoothed {
    /// Level beyond the points.
    pub fn at(&self, x: f64) -> f64 {
        let (first, values) = self.basis.at(x);
        (0..4).map(|index| values[index] * self.coefficients[first + index]).sum()
    }
}

/// Smooths finite points in order of `x`. The stiffness is the one that best predicts points left out.
pub fn smooth(x: &[f64], y: &[f64], noise: &[f64]) -> Option<Smoothed> {
    if x.is_empty() || ![x, y, noise].into_iter().flatten().all(|value| value.is_finite()) {
        return None;
    }
    let segments = (x.len() / 2).clamp(1, MOST_SEGMENTS);
    let basis = Basis { start: x[0], step: (x[x.len() - 1] - x[0]).max(1e-9) / segments as f64, segments };
    let data = Data { basis, rows: x.iter().map(|&x| basis.at(x)).collect(), y, noise };
    // Outliers stand out best from a stiff curve, which cannot bend toward them.
    let mut best = data.fit(STIFFNESSES[3], &vec![1.0; x.len()])?;
    for _ in 0..2 {
        let trust = data.settle(best, STIFFNESSES[2])?.trusts();
        let fits = STIFFNESSES.iter().filter_map(|&stiffness| Some((stiffness, data.fit(stiffness, &trust)?)));
        let loss = |fit: &Smoothed| data.misprediction(fit, &trust);
        let (_, stiffness, fit) =
            fits.map(|(stiffness, fit)| (loss(&fit), stiffness, fit)).min_by(|a, b| a.0.total_cmp(&b.0))?;
        best = data.settle(fit, stiffness)?;
        if best.agrees_with(&trust) {
            break;
        }
    }
    Some(best)
}

impl Smoothed {
    fn agrees_with(&self, trust: &[f64]) -> bool {
        self.points.iter().zip(trust).all(|(point, trust)| (point.trust - trust).abs() < 0.1)
    }

    fn trusts(&self) -> Vec<f64> {
        self.points.iter().map(|point| point.trust).collect()
    }
}

struct Data<'a> {
    basis: Basis,
    rows: Vec<(usize, [f64; 4])>,
    y: &'a [f64],
    noise: &'a [f64],
}

impl Data<'_> {
    fn settle(&self, mut fit: Smoothed, stiffness: f64) -> Option<Smoothed> {
        for _ in 0..4 {
            let trust = fit.trusts();
            fit = self.fit(stiffness, &trust)?;
            if fit.agrees_with(&trust) {
                break;
            }
        }
        Some(fit)
    }

    fn misprediction(&self, fit: &Smoothed, trust: &[f64]) -> f64 {
        let loss = |index: usize| ((self.y[index] - fit.points[index].expected) / self.noise[index]).powi(2).ln_1p();
        (0..self.y.len()).map(|index| trust[index].max(0.2) * loss(index)).sum()
    }

    fn fit(&self, stiffness: f64, trust: &[f64]) -> Option<Smoothed> {
        let size = self.basis.segments + 3;
        let (mut normal, mut right) = (DMatrix::zeros(size, size), DVector::zeros(size));
        let mut add = |first: usize, values: &[f64], weight: f64, target: f64| {
            for (row, value) in values.iter().enumerate() {
                right[first + row] += weight * value * target;
                values
                    .iter()
                    .enumerate()
                    .for_each(|(column, other)| normal[(first + row, first + column)] += weight * value * other);
            }
        };
        let weight = |index: usize| trust[index].max(1e-6) / self.noise[index].powi(2);
        self.rows
            .iter()
            .enumerate()
            .for_each(|(index, (first, values))| add(*first, values, weight(index), self.y[index]));
        let typical = robust::median(self.noise.iter().map(|noise| noise.powi(-2))) * self.y.len() as f64
            / self.basis.segments as f64;
        // Parabolas go free. The faint lower orders only settle what too few points leave open.
        let differences: [(&[f64], f64); 3] =
            [(&[1.0, -3.0, 3.0, -1.0], 10f64.powf(stiffness)), (&[1.0, -2.0, 1.0], 1e-6), (&[1.0, -1.0], 1e-9)];
        for (values, strength) in differences {
            (0..=size - values.len()).for_each(|first| add(first, values, typical * strength, 0.0));
        }
        let inverse = normal.cholesky()?.inverse();
        let mut fit = Smoothed { basis: self.basis, coefficients: &inverse * right, points: vec![], scatter: 1.0 };

        let left_out = |(index, (first, values)): (usize, &(usize, [f64; 4]))| {
            let block = inverse.fixed_view::<4, 4>(*first, *first);
            let values = nalgebra::Vector4::from(*values);
            let (variance, fitted) =
                (values.dot(&(block * values)), values.dot(&fit.coefficients.fixed_rows::<4>(*first)));
            let others = (1.0 - weight(index) * variance).max(1e-9);
            Point {
                expected: self.y[index] - (self.y[index] - fitted) / others,
                variance: variance / others,
                trust: 1.0,
            }
        };
        fit.points = self.rows.iter().enumerate().map(left_out).collect();
        let surprise = |index: usize, point: &Point| {
            (self.y[index] - point.expected).abs() / (self.noise[index].powi(2) + point.variance).sqrt()
        };
        let surprises: Vec<_> = fit.points.iter().enumerate().map(|(index, point)| surprise(index, point)).collect();
        fit.scatter = (robust::DEVIATIONS_PER_MEDIAN * robust::median(surprises.iter().copied())).max(LEAST_SCATTER);
        // An outlier makes its neighbours look wrong too, so only the worst of a neighbourhood is judged in full.
        for (index, point) in fit.points.iter_mut().enumerate() {
            let worst_near =
                surprises[index.saturating_sub(2)..surprises.len().min(index + 3)].iter().copied().fold(1e-9, f64::max);
            let blame = if trust[index] < 0.5 { 1.0 } else { (surprises[index] / worst_near).powi(2) };
            point.trust = 1.0 / (1.0 + (blame * surprises[index] / (OUTLIER * fit.scatter)).powi(6));
        }
        Some(fit)
    }
}
