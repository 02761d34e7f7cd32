//! The normal distribution of a step of the unknowns, given linear equations and one tier of each prior.

use super::priors::{Prior, Tier};
use super::reading::Reading;
use crate::simd::Level;
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

/// Rows are padded to a multiple of this, so that their loops are whole vectors.
const PADDING: usize = 8;

#[derive(Clone)]
pub struct Posterior {
    level: Level,
    pub mean: Vec<f64>,
    /// Row by row, each as long as `mean`.
    covariance: Vec<f64>,
    /// For each prior: how far the curve is from its centre, and the tier that holds.
    beliefs: Vec<(f64, Tier)>,
    /// Half the logarithm of the determinant of the precision.
    sharpness: f64,
    confined: Vec<Confined>,
}

/// An unknown that is held at a bound, and the update that put it there.
#[derive(Clone)]
struct Confined {
    place: usize,
    along: Vec<f64>,
    gain: f64,
}

/// What the equations and the other priors say of one prior's sum, as a distance from its centre.
struct Others {
    mean: f64,
    variance: f64,
}

impl Others {
    /// How likely that is under a tier, times a constant.
    fn likelihoods(&self, tiers: &[Tier]) -> [f64; 4] {
        let exponent = |tier: &Tier| -0.5 * self.mean * self.mean / (self.variance + tier.variance);
        let most = tiers.last().map_or(0.0, exponent);
        let likelihood =
            |tier: &Tier| tier.chance * (exponent(tier) - most).exp() / (self.variance + tier.variance).sqrt();
        std::array::from_fn(|index| tiers.get(index).map_or(0.0, likelihood))
    }
}

impl Posterior {
    /// Under each prior's widest tier. `weights` has an entry for each equation.
    pub fn new(readings: &[Reading], weights: &[f64], priors: &[Prior], values: &[f64], level: Level) -> Self {
        let stride = values.len().next_multiple_of(PADDING);
        let (mut matrix, mut pull) = (vec![0.0; values.len() * stride], vec![0.0; stride]);
        dispatch!(level, simd => add_equations(simd, readings, weights, &mut matrix, &mut pull));
        let widest = |prior: &Prior| (prior.sum(values) - prior.centre, prior.tiers()[prior.tiers().len() - 1]);
        let beliefs: Vec<_> = priors.iter().map(widest).collect();
        for (prior, &(distance, tier)) in priors.iter().zip(&beliefs) {
            for &(row, weight) in &prior.terms {
                let weight = weight / tier.variance;
                pull[row] -= weight * distance;
                prior.terms.iter().for_each(|&(column, other)| matrix[row * stride + column] += weight * other);
            }
        }
        let sharpness = dispatch!(level, simd => invert(simd, &mut matrix, stride));
        let mut mean = vec![0.0; stride];
        for (row, &pull) in matrix.chunks_exact(stride).zip(&pull) {
            mean.iter_mut().zip(row).for_each(|(mean, entry)| *mean += pull * entry);
        }
        Self { level, mean, covariance: matrix, beliefs, sharpness, confined: Vec::new() }
    }

    /// Gives each prior its likeliest tier.
    pub fn choose_tiers(&mut self, priors: &[Prior]) {
        let (spot, borrow) = (priors.len() - 2, priors.len() - 1);
        (0..spot).for_each(|index| self.choose_tier(priors, index));
        // Either of a stale spot and a borrow fee can stand in for the other, so each gets the first choice in turn.
        let mut other = self.clone();
        let chosen = |posterior: &mut Self, order: [usize; 3]| {
            order.into_iter().for_each(|index| posterior.choose_tier(priors, index));
            [spot, borrow].map(|index| posterior.beliefs[index].1.variance)
        };
        if chosen(self, [spot, borrow, spot]) != chosen(&mut other, [borrow, spot, borrow]) {
            let odds = |posterior: &Self, wide: &Self| posterior.odds_against(wide, priors, [spot, borrow]);
            if odds(&other, self) > 0.0 {
                *self = other;
            }
        }
    }

    /// The logarithm of how much likelier this choice of tiers for two priors is than another's.
    fn odds_against(&self, other: &Self, priors: &[Prior], indices: [usize; 2]) -> f64 {
        let (mut changing, mut odds) = (other.clone(), 0.0);
        for index in indices {
            let (others, tiers) = (changing.others(priors, index), [self, other].map(|one| one.beliefs[index].1));
            let cost = |tier: Tier| {
                let variance = others.variance + tier.variance;
                0.5 * (others.mean * others.mean / variance + variance.ln()) - tier.chance.ln()
            };
            odds += cost(tiers[1]) - cost(tiers[0]);
            changing.set_tier(priors, index, tiers[0]);
        }
        odds
    }

    fn choose_tier(&mut self, priors: &[Prior], index: usize) {
        let tiers = priors[index].tiers();
        if tiers.len() > 1 {
            let likelihoods = self.others(priors, index).likelihoods(tiers);
            let best = (0..tiers.len()).max_by(|&a, &b| likelihoods[a].total_cmp(&likelihoods[b]));
            self.set_tier(priors, index, tiers[best.unwrap_or(0)]);
        }
    }

    fn set_tier(&mut self, priors: &[Prior], index: usize, tier: Tier) {
        let (distance, held) = self.beliefs[index];
        if tier.variance != held.variance {
            let (prior, others) = (&priors[index], self.others(priors, index));
            let ratio = self.variance(&prior.terms) * (1.0 / others.variance + 1.0 / tier.variance);
            let gain = (1.0 / tier.variance - 1.0 / held.variance) / ratio;
            self.correct(&prior.terms, gain * (distance + prior.sum(&self.mean)), gain);
            self.sharpness += 0.5 * ratio.ln();
        }
        self.beliefs[index].1 = tier;
    }

    fn others(&self, priors: &[Prior], index: usize) -> Others {
        let ((distance, tier), variance) = (self.beliefs[index], self.variance(&priors[index].terms));
        let precision = (1.0 / variance - 1.0 / tier.variance).max(1e-12 / tier.variance);
        Others { mean: (distance + priors[index].sum(&self.mean)) / (variance * precision), variance: 1.0 / precision }
    }

    /// Holds one unknown's step within bounds, and moves the others to suit. Returns whether it had to.
    pub fn confine(&mut self, place: usize, least: f64, most: f64) -> bool {
        let excess = self.mean[place] - self.mean[place].max(least).min(most);
        if excess == 0.0 || self.confined.iter().any(|held| held.place == place) {
            self.mean[place] -= excess;
            return false;
        }
        // A trace of variance is left, to keep the covariance positive.
        let gain = (1.0 - 1e-4) / self.variance(&[(place, 1.0)]);
        self.confined.push(Confined { place, along: self.along(&[(place, 1.0)]), gain });
        self.correct(&[(place, 1.0)], gain * excess, gain);
        true
    }

    /// Gives back the variance that `confine` took at these places, whose bounds are no knowledge.
    pub fn release(&mut self, places: &[usize]) {
        for held in self.confined.iter().filter(|held| places.contains(&held.place)) {
            dispatch!(self.level, simd => subtract_square(simd, &mut self.covariance, &held.along, -held.gain));
        }
    }

    /// Minus the logarithm of the priors' density after the step, and of the volume that the equations leave them.
    pub fn cost(&self, priors: &[Prior]) -> f64 {
        let cost = |index: usize| {
            let (prior, (distance, held)) = (&priors[index], self.beliefs[index]);
            // The tiers that were not chosen add to the evidence too.
            let mut chance = held.chance;
            if prior.tiers().len() > 1 {
                let likelihoods = self.others(priors, index).likelihoods(prior.tiers());
                let chosen = prior.tiers().iter().position(|tier| tier.variance == held.variance).unwrap_or(0);
                chance = (chance * likelihoods.iter().sum::<f64>() / likelihoods[chosen]).min(1.0);
            }
            0.5 * ((distance + prior.sum(&self.mean)).powi(2) / held.variance
                + (held.variance / (chance * chance)).ln())
        };
        self.sharpness + (0..priors.len()).map(cost).sum::<f64>()
    }

    /// Widens the covariance by what the tiers that were not chosen would have given, each by its chance.
    pub fn allow_for_other_tiers(&mut self, priors: &[Prior]) {
        let chosen = self.clone();
        for (index, prior) in priors.iter().enumerate().filter(|(_, prior)| prior.tiers().len() > 1) {
            let ((distance, held), others) = (chosen.beliefs[index], chosen.others(priors, index));
            let (variance, distance) = (chosen.variance(&prior.terms), distance + prior.sum(&chosen.mean));
            let likelihoods = others.likelihoods(prior.tiers());
            let widening = |(tier, likelihood): (&Tier, &f64)| {
                let ratio = variance * (1.0 / others.variance + 1.0 / tier.variance);
                let gain = (1.0 / tier.variance - 1.0 / held.variance) / ratio;
                likelihood * ((gain * distance).powi(2) - gain)
            };
            let added =
                prior.tiers().iter().zip(&likelihoods).map(widening).sum::<f64>() / likelihoods.iter().sum::<f64>();
            if added > 0.0 {
                let along = chosen.along(&prior.terms);
                dispatch!(self.level, simd => subtract_square(simd, &mut self.covariance, &along, -added));
            }
        }
    }

    /// The variance of a weighted sum of unknowns.
    pub fn variance(&self, terms: &[(usize, f64)]) -> f64 {
        self.covariance(terms, terms).max(f64::MIN_POSITIVE)
    }

    pub fn covariance(&self, first: &[(usize, f64)], second: &[(usize, f64)]) -> f64 {
        let with = |&(row, weight): &(usize, f64)| {
            let row = &self.covariance[row * self.mean.len()..];
            weight * second.iter().map(|&(column, other)| other * row[column]).sum::<f64>()
        };
        first.iter().map(with).sum()
    }

    /// The covariance of each unknown with a weighted sum.
    fn along(&self, terms: &[(usize, f64)]) -> Vec<f64> {
        let mut along = vec![0.0; self.mean.len()];
        for &(row, weight) in terms {
            let row = &self.covariance[row * self.mean.len()..];
            along.iter_mut().zip(row).for_each(|(sum, entry)| *sum += weight * entry);
        }
        along
    }

    /// Kalman's update for news of a weighted sum.
    fn correct(&mut self, terms: &[(usize, f64)], shift: f64, gain: f64) {
        let along = self.along(terms);
        self.mean.iter_mut().zip(&along).for_each(|(mean, along)| *mean -= shift * along);
        dispatch!(self.level, simd => subtract_square(simd, &mut self.covariance, &along, gain));
    }
}

#[inline(always)]
fn add_multiple<S: Simd>(simd: S, row: &mut [f64], other: &[f64], factor: f64) {
    for (row, other) in row.chunks_exact_mut(S::f64s::LEN).zip(other.chunks_exact(S::f64s::LEN)) {
        S::f64s::from_slice(simd, other).mul_add(factor, S::f64s::from_slice(simd, row)).store_slice(row);
    }
}

#[simd]
fn subtract_square<S: Simd>(simd: S, matrix: &mut [f64], vector: &[f64], factor: f64) {
    for (row, entry) in matrix.chunks_exact_mut(vector.len()).zip(vector) {
        add_multiple(simd, row, vector, -factor * entry);
    }
}

/// Adds to the normal equations. Each expiry's are summed among its own few unknowns first.
#[simd]
fn add_equations<S: Simd>(simd: S, readings: &[Reading], weights: &[f64], matrix: &mut [f64], pull: &mut [f64]) {
    let (mut weights, mut sums, mut padded) = (weights.iter(), Vec::new(), Vec::new());
    for reading in readings {
        let (width, stride) = (reading.width(), reading.width().next_multiple_of(PADDING));
        sums.clear();
        sums.resize(width * stride, 0.0);
        padded.resize(stride, 0.0);
        for (equation, weight) in reading.equations.chunks_exact(width).zip(&mut weights) {
            padded[..width].copy_from_slice(equation);
            for (row, entry) in sums.chunks_exact_mut(stride).zip(equation).skip(1) {
                add_multiple(simd, row, &padded, weight * entry);
            }
        }
        for (row, &place) in sums.chunks_exact(stride).skip(1).zip(&reading.places) {
            pull[place] += row[0];
            row[1..].iter().zip(&reading.places).for_each(|(sum, other)| matrix[place * pull.len() + other] += sum);
        }
    }
}

/// Inverts a positive definite matrix in place by Gauss and Jordan. Returns half the logarithm of its determinant.
#[simd]
fn invert<S: Simd>(simd: S, matrix: &mut [f64], stride: usize) -> f64 {
    let (mut sharpness, mut scaled) = (0.0, vec![0.0; stride]);
    for index in 0..matrix.len() / stride {
        let pivot = matrix[index * stride + index];
        sharpness += 0.5 * pivot.ln();
        let inverse = 1.0 / pivot;
        scaled.iter_mut().zip(&matrix[index * stride..]).for_each(|(scaled, entry)| *scaled = entry * inverse);
        for row in matrix.chunks_exact_mut(stride) {
            let factor = row[index];
            if factor != 0.0 {
                add_multiple(simd, row, &scaled, -factor);
                // Last, as a vector that is loaded over a fresh scalar store waits for it.
                row[index] = -factor * inverse;
            }
        }
        matrix[index * stride..][..stride].copy_from_slice(&scaled);
        matrix[index * stride + index] = inverse;
    }
    sharpness
}
