//! One expiry's probes priced under a curve, and the equations in the curve's unknowns that their misses give.
//!
//! The vols are unknown too. Each equation is a combination of misses that no change of vols can mend: a call's miss
//! against its put's, or what is left after the best smooth smile.

use super::curve::{Chain, Curve, RATE, RATE_SLOPE, SPOT};
use super::probes::{Evidence, SMILE_TERMS, Term};
use crate::pricing::american::EarlyExercise;
use crate::pricing::{Carry, Slopes, smile};

/// The error of a stated forward, in logarithms.
const STATED_NOISE: f64 = 1e-4;
/// The usual sizes of a smile's slope and higher terms, over its level. As each is an equation, a smile cannot take any
/// shape just to make up for a wrong forward.
const SHAPES: [f64; SMILE_TERMS - 1] = [1.5, 2.0, 2.5, 3.0];

pub struct Reading {
    /// The places of the unknowns that this expiry depends on. Its own shortfall comes first.
    pub places: Vec<usize>,
    /// For each probe, its miss and then its price's slope in each of those unknowns.
    pub probes: Vec<f64>,
    pub vegas: Vec<f64>,
    /// The equations, laid out like `probes`, in units of their noise.
    pub equations: Vec<f64>,
}

impl Reading {
    /// `steps` are the lattice's, and none means that early exercise is worth too little to matter.
    pub fn new(chain: &Chain, curve: &Curve, index: usize, steps: impl Fn(&Carry) -> Option<usize>) -> Self {
        let (term, carry, level) = (chain.terms[index], curve.carry(chain, index), chain.settings.level);
        let options: Vec<_> =
            term.probes.iter().zip(&curve.vols[index]).map(|(probe, &vol)| (probe.contract, vol)).collect();
        let european = smile::prices(&carry.expiry, &options, level);
        let mut prices: Vec<_> = european.iter().map(|option| option.price).collect();
        let slopes = match steps(&carry).filter(|_| term.american && !options.is_empty()) {
            None => Slopes::european(&carry, &european),
            Some(steps) => {
                let (premiums, slopes) = EarlyExercise::new(&carry, steps, level).premiums_and_slopes(&carry, &options);
                for ((price, premium), option) in prices.iter_mut().zip(premiums).zip(&options) {
                    *price = premium.added_to(*price, &carry, option.0);
                }
                slopes
            }
        };

        let mut places = Vec::with_capacity(4 + 2 * carry.dividends.len());
        places.extend([Curve::shortfall_place(index), SPOT, RATE, RATE_SLOPE]);
        places.extend(curve.amount_place(0)..curve.amount_place(carry.dividends.len()));
        let slope_share = if chain.implies_rate { Curve::slope_share(term.tau) } else { 0.0 };
        let mut probes = Vec::with_capacity(options.len() * (places.len() + 1));
        for (at, probe) in term.probes.iter().enumerate() {
            let (by_spot, by_borrow, by_rate) = (slopes.spot[at] * carry.spot, slopes.borrow[at], slopes.rate[at]);
            // A future is its own spot, and yields the rate.
            let (by_shortfall, by_spot, by_rate) = if chain.on_futures {
                (-by_spot, 0.0, by_rate + term.tau * by_borrow)
            } else {
                (by_borrow, by_spot, by_rate)
            };
            let by_rate = if chain.implies_rate { by_rate } else { 0.0 };
            probes.extend([probe.mid - prices[at], by_shortfall, by_spot, by_rate, by_rate * slope_share]);
            let dividends = (at..slopes.amounts.len()).step_by(options.len());
            probes.extend(dividends.flat_map(|entry| [slopes.amounts[entry], slopes.times[entry]]));
        }
        let mut reading = Self { places, probes, vegas: slopes.vol, equations: Vec::new() };
        reading.equations = match term.evidence {
            Evidence::Pairs => reading.pair_equations(term, &carry),
            Evidence::Smile => reading.smile_equations(term, &curve.vols[index]),
            Evidence::Stated => {
                let miss = (term.stated_forward / carry.expiry.forward).ln();
                [miss].into_iter().chain(forward_slopes(chain, &carry)).map(|value| value / STATED_NOISE).collect()
            }
            Evidence::Nothing => Vec::new(),
        };
        reading
    }

    /// The length of a probe's or an equation's entry.
    pub fn width(&self) -> usize {
        self.places.len() + 1
    }

    /// What is left of each entry's miss after a step of the unknowns.
    pub fn misses<'a>(&'a self, entries: &'a [f64], step: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
        entries.chunks_exact(self.width()).map(|entry| {
            entry[0] - entry[1..].iter().zip(&self.places).map(|(slope, &place)| slope * step[place]).sum::<f64>()
        })
    }

    /// Moves the vols to those that fit best after a step of the unknowns.
    pub fn move_vols(&self, term: &Term, step: &[f64], vols: &mut [f64]) {
        let misses: Vec<_> = self.misses(&self.probes, step).collect();
        let held = |vol: f64, wanted: f64| wanted.max(0.6 * vol).min(1.5 * vol);
        if term.evidence == Evidence::Smile {
            let basis = self.smile_basis(term);
            let target = |at: usize| (misses[at] + self.vegas[at] * vols[at]) / term.probes[at].noise;
            let along =
                |axis: &Axis| axis.prices[..vols.len()].iter().enumerate().map(|(at, part)| part * target(at)).sum();
            let sizes: Vec<f64> = basis.iter().map(along).collect();
            for (at, vol) in vols.iter_mut().enumerate() {
                *vol = held(*vol, basis.iter().zip(&sizes).map(|(axis, size)| axis.vols[at] * size).sum());
            }
            return;
        }
        let sharing = if term.evidence == Evidence::Pairs { 2 } else { 1 };
        for (group, vols) in vols.chunks_mut(sharing).enumerate() {
            // A price that hardly depends on its vol must not throw it far.
            let (mut pull, mut precision) = (0.0, (0.5 * vols[0]).powi(-2));
            for at in group * sharing..(group + 1) * sharing {
                let weight = self.vegas[at] / term.probes[at].noise.powi(2);
                (pull, precision) = (pull + weight * misses[at], precision + weight * self.vegas[at]);
            }
            vols.fill(held(vols[0], vols[0] + pull / precision));
        }
    }

    fn pair_equations(&self, term: &Term, carry: &Carry) -> Vec<f64> {
        // Far from the money the lattice's vegas are rough, and their ratio must not be.
        let least_vega = 2e-3 * carry.expiry.forward * term.tau.sqrt();
        let mut equations = Vec::with_capacity(self.probes.len() / 2);
        for (pair, entries) in self.probes.chunks_exact(2 * self.width()).enumerate() {
            let [call, put] = [2 * pair, 2 * pair + 1];
            let [of_call, of_put] = [put, call].map(|twin| self.vegas[twin].max(0.0) + least_vega);
            let noise =
                ((of_call * term.probes[call].noise).powi(2) + (of_put * term.probes[put].noise).powi(2)).sqrt();
            let (of_call, of_put, (calls, puts)) = (of_call / noise, of_put / noise, entries.split_at(self.width()));
            equations.extend(calls.iter().zip(puts).map(|(call, put)| of_call * call - of_put * put));
        }
        equations
    }

    fn smile_equations(&self, term: &Term, vols: &[f64]) -> Vec<f64> {
        let (mut equations, width) = (self.probes.clone(), self.width());
        for (at, entry) in equations.chunks_exact_mut(width).enumerate() {
            entry[0] += self.vegas[at] * vols[at];
            entry.iter_mut().for_each(|value| *value /= term.probes[at].noise);
        }
        equations.resize(equations.len() + SHAPES.len() * width, 0.0);
        for axis in self.smile_basis(term) {
            for column in 0..width {
                let size: f64 = equations[column..].iter().step_by(width).zip(&axis.prices).map(|(a, b)| a * b).sum();
                equations[column..].iter_mut().step_by(width).zip(&axis.prices).for_each(|(a, b)| *a -= size * b);
            }
        }
        equations
    }

    /// Polynomial smiles whose effects on the prices, in units of their noise, are orthonormal.
    fn smile_basis(&self, term: &Term) -> Vec<Axis> {
        // Smiles flatten in the wings, which a polynomial in the plain moneyness would not.
        let place = |strike: f64| ((strike / term.forward).ln() / (3.0 * term.deviation)).asinh();
        let places: Vec<_> = term.probes.iter().map(|probe| place(probe.contract.strike)).collect();
        let mut basis: Vec<Axis> = Vec::with_capacity(SMILE_TERMS);
        for power in 0..SMILE_TERMS as i32 {
            let vols: Vec<_> = places.iter().map(|place| place.powi(power)).collect();
            let mut prices: Vec<_> =
                (0..vols.len()).map(|at| vols[at] * self.vegas[at] / term.probes[at].noise).collect();
            let usual = term.deviation / term.tau.sqrt();
            prices.extend((1..).zip(SHAPES).map(|(own, size)| if own == power { 1.0 / (size * usual) } else { 0.0 }));
            let mut axis = Axis { vols, prices };
            for earlier in &basis {
                let overlap: f64 = axis.prices.iter().zip(&earlier.prices).map(|(a, b)| a * b).sum();
                axis.entries().zip(earlier.vols.iter().chain(&earlier.prices)).for_each(|(a, b)| *a -= overlap * b);
            }
            let length = (axis.prices.iter().map(|part| part * part).sum::<f64>() + 1e-6).sqrt();
            axis.entries().for_each(|value| *value /= length);
            basis.push(axis);
        }
        basis
    }
}

/// A smile, and its effect on each probe's price and then on each of `SHAPES`.
struct Axis {
    vols: Vec<f64>,
    prices: Vec<f64>,
}

impl Axis {
    fn entries(&mut self) -> impl Iterator<Item = &mut f64> {
        self.vols.iter_mut().chain(&mut self.prices)
    }
}

/// The slopes of the forward's logarithm, in the order of a reading's `places`.
pub fn forward_slopes(chain: &Chain, carry: &Carry) -> Vec<f64> {
    if chain.on_futures {
        return vec![-1.0, 0.0, 0.0, 0.0];
    }
    let (tau, escrowed) = (carry.expiry.tau, carry.escrowed_spot());
    let (mut slopes, mut duration) = (vec![0.0, carry.spot / escrowed, 0.0, 0.0], tau);
    for dividend in &carry.dividends {
        let share = (-carry.growth() * dividend.time).exp() / escrowed;
        slopes.extend([-share, carry.growth() * dividend.amount * share]);
        duration += dividend.time * dividend.amount * share;
    }
    slopes[0] = -duration / tau;
    if chain.implies_rate {
        (slopes[2], slopes[3]) = (duration, duration * Curve::slope_share(tau));
    }
    slopes
}
