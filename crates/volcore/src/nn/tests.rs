//! The kernels against a naive network in double precision, differentiated by finite differences.

use super::precision::{Rounded, Weights};
use super::worker::{Chunk, Worker};
use super::*;
use crate::simd::{Level, bfloat::Bfloat16, levels};
use fearless_simd::dispatch;
use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use std::sync::atomic::AtomicBool;

struct Problem {
    shape: Shape,
    parameters: Vec<f32>,
    inputs: Vec<f32>,
    targets: Vec<f32>,
    weights: Vec<f32>,
}

impl Problem {
    fn new(inputs: usize, hidden: &[usize], activation: Activation, rows: usize) -> Self {
        let shape = Shape::new(inputs, hidden, activation).unwrap();
        let mut generator = rand_pcg::Pcg64::seed_from_u64(rows as u64);
        let mut draw =
            |count, low: f32, high: f32| (0..count).map(|_| generator.random_range(low..high)).collect::<Vec<_>>();
        let parameters = draw(shape.parameters(), -0.5, 0.5);
        Self {
            shape,
            parameters,
            inputs: draw(rows * inputs, -2.0, 2.0),
            targets: draw(rows, -1.0, 1.0),
            weights: draw(rows, 0.0, 2.0),
        }
    }

    fn samples(&self, rounding: Option<Bfloat16>) -> Samples {
        Samples::new(&self.inputs, &self.targets, &self.weights, rounding).unwrap()
    }

    /// Half the gradient of the loss, from the kernels.
    fn half_gradient(&self, level: Level, rounding: Option<Bfloat16>, threshold: f32) -> Vec<f64> {
        let (samples, mut halves) = (self.samples(rounding), vec![0.0; self.parameters.len()]);
        let chunk = Chunk { samples: &samples, order: None, positions: 0..samples.count(), next: 0 };
        let mut worker = Worker::new(&self.shape, threshold);
        dispatch!(level, simd => match rounding {
            Some(format) => {
                let mut rounded = Rounded::new(&self.shape, format);
                rounded.update(simd, &self.shape, &self.parameters);
                worker.run(simd, rounded.weights(), &chunk, Some(&mut halves))
            }
            None => worker.run(simd, Weights::single(&self.parameters), &chunk, Some(&mut halves)),
        });
        widen(&halves)
    }

    fn naive_outputs(&self, parameters: &[f64]) -> Vec<f64> {
        let activate = |x: f64| match self.shape.activation {
            Activation::Relu => x.max(0.0),
            Activation::Tanh => x.tanh(),
            Activation::Softplus => x.exp().ln_1p(),
        };
        let output = |row: &[f32]| {
            let (mut values, mut sums) = (widen(row), vec![]);
            for layer in &self.shape.layers {
                values.push(1.0);
                let units = parameters[layer.parameters.clone()].chunks(values.len());
                sums = units.map(|unit| unit.iter().zip(&values).map(|(weight, value)| weight * value).sum()).collect();
                values = sums.iter().copied().map(activate).collect();
            }
            sums[0]
        };
        self.inputs.chunks(self.shape.inputs()).map(output).collect()
    }

    fn naive_loss(&self, parameters: &[f64], threshold: f64) -> f64 {
        let huber = |(row, output): (usize, f64)| {
            let residual = (output - f64::from(self.targets[row])).abs() * f64::from(self.weights[row]).sqrt();
            if residual <= threshold { residual * residual } else { threshold * (2.0 * residual - threshold) }
        };
        self.naive_outputs(parameters).into_iter().enumerate().map(huber).sum()
    }

    fn train(&self, threads: usize, rate: f32, cancelled: bool) -> Result<Vec<f32>, Error> {
        let settings = Settings {
            optimiser: Optimiser::Adam,
            epochs: 3,
            batch: 3000,
            rate,
            final_rate: 0.0,
            weight_decay: 0.01,
            huber_threshold: f32::INFINITY,
            seed: 7,
            level: Level::new(),
            threads,
        };
        let (training, validation) = (self.samples(Bfloat16::detect(settings.level)), self.samples(None));
        train(
            &self.shape,
            &self.parameters,
            (&training, Some(&validation)),
            settings,
            &AtomicBool::new(cancelled),
            drop,
        )
    }
}

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

fn problems() -> impl Strategy<Value = Problem> {
    let activations = prop::sample::select(vec![Activation::Relu, Activation::Tanh, Activation::Softplus]);
    (1..36_usize, prop::collection::vec(1..20_usize, 0..4), activations, 1..600_usize)
        .prop_map(|(inputs, hidden, activation, rows)| Problem::new(inputs, &hidden, activation, rows))
}

impl std::fmt::Debug for Problem {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:?} on {} rows", self.shape, self.targets.len())
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn predictions_match_the_naive_network(problem in problems()) {
        let expected = problem.naive_outputs(&widen(&problem.parameters));
        for (name, level) in levels() {
            let mut outputs = vec![0.0; expected.len()];
            predict(&problem.shape, &problem.parameters, &problem.inputs, &mut outputs, level, 2).unwrap();
            for (got, want) in widen(&outputs).iter().zip(&expected) {
                prop_assert!((got - want).abs() < 1e-5, "{name}: {got} for {want}");
            }
        }
    }

    #[test]
    fn gradients_match_finite_differences(problem in problems(), threshold in prop::sample::select(vec![0.5, f32::INFINITY])) {
        let slope = |index: usize| {
            let loss = |shift: f64| {
                let mut moved = widen(&problem.parameters);
                moved[index] += shift;
                problem.naive_loss(&moved, threshold.into())
            };
            (loss(1e-8) - loss(-1e-8)) / 2e-8
        };
        let expected: Vec<_> = (0..problem.parameters.len()).map(slope).collect();
        let largest = expected.iter().fold(1.0_f64, |largest, slope| largest.max(slope.abs()));
        for (name, level) in levels() {
            for (half, want) in problem.half_gradient(level, None, threshold).iter().zip(&expected) {
                prop_assert!((2.0 * half - want).abs() < 1e-5 * largest, "{name}: {} for {want}", 2.0 * half);
            }
        }
    }

    #[test]
    fn gradients_in_mixed_precision_are_near_those_in_single(problem in problems()) {
        let level = Level::new();
        let [single, mixed] = [None, Bfloat16::detect(level)].map(|format| problem.half_gradient(level, format, 2.0));
        // Rounding moves some samples across a kink, where the slope jumps.
        let tolerance = if problem.shape.activation == Activation::Relu { 0.2 } else { 0.04 };
        for layer in &problem.shape.layers {
            let (single, mixed) = (&single[layer.parameters.clone()], &mixed[layer.parameters.clone()]);
            let largest = single.iter().fold(0.0_f64, |largest, slope| largest.max(slope.abs()));
            for (got, want) in mixed.iter().zip(single) {
                prop_assert!((got - want).abs() <= tolerance * largest, "{got} for {want}, of up to {largest}");
            }
        }
    }
}

#[test]
fn the_thread_count_does_not_change_a_bit() {
    let problem = Problem::new(22, &[24, 12, 7], Activation::Tanh, 10_001);
    let alone = problem.train(1, 0.01, false).unwrap();
    assert_ne!(alone, problem.parameters);
    for threads in [2, 3, 8] {
        assert_eq!(problem.train(threads, 0.01, false).unwrap(), alone);
    }
}

#[test]
fn failures_are_errors() {
    let mut problem = Problem::new(3, &[8, 8], Activation::Relu, 100);
    assert_eq!(problem.train(2, 0.01, true), Err(Error::Cancelled));
    assert!(matches!(problem.train(2, 1e30, false), Err(Error::Diverged { .. })));
    problem.inputs[7] = f32::NAN;
    assert_eq!(
        Samples::new(&problem.inputs, &problem.targets, &problem.weights, None).err(),
        Some(Error::NotFinite { row: 2 })
    );
}
