//! The training loop.
//!
//! A batch is cut into chunks by its size, the network's and the vectors' alone, and their gradients are summed
//! in a fixed tree, so the result does not depend on the number of threads.

use super::adam::{self, Adam};
use super::order::Order;
use super::precision::{Rounded, Weights};
use super::soap::Soap;
use super::tile::TILE;
use super::worker::{Chunk, Worker};
use super::{Error, Samples, Shape, require};
use crate::parallel::{self, Tally, Task};
use crate::simd::{Level, bfloat::Bfloat16, lanes};
use fearless_simd::dispatch;
use rand::SeedableRng;
use std::ops::Range;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

const MOST_CHUNKS: usize = 16;
/// What handing over a chunk costs, in a forward pass's multiply-adds of whole vectors. More chunks cost more of these
/// and leave threads less idle, so the best number grows with the root of a batch's work.
const HANDOVER_WORK: usize = 6250;
const POISONED: &str = "a panic under the lock has already ended training";

#[derive(Clone, Copy, Debug)]
pub enum Optimiser {
    Adam,
    Soap,
}

/// An optimiser with its moments.
enum Stepper {
    Adam(Adam),
    Soap(Soap),
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub optimiser: Optimiser,
    pub epochs: usize,
    pub batch: usize,
    pub rate: f32,
    /// The rate falls along half a cosine to this value, which may equal `rate`.
    pub final_rate: f32,
    pub weight_decay: f32,
    /// Weighted residuals beyond this count linearly. Infinity gives the mean squared error.
    pub huber_threshold: f32,
    pub seed: u64,
    pub level: Level,
    pub threads: usize,
}

/// The state after an epoch. Losses are weighted mean squared errors.
#[derive(Clone, Debug)]
pub struct Epoch {
    pub number: usize,
    /// Averaged over the epoch's batches, each before its step.
    pub train_loss: f64,
    pub validation_loss: Option<f64>,
    /// Since training began.
    pub seconds: f64,
    pub parameters: Vec<f32>,
}

/// What the threads do in the next round: a batch if there is an order, else validation.
struct Round<'a> {
    parameters: Vec<f32>,
    /// Their copy for a batch of rounded samples.
    rounded: Option<Rounded>,
    samples: &'a Samples,
    order: Option<Order>,
    positions: Range<usize>,
}

struct Partial {
    gradient: Vec<f32>,
    squares: f64,
}

/// Trains from `initial`, reports each epoch, and returns the last parameters.
pub fn train(
    shape: &Shape,
    initial: &[f32],
    (training, validation): (&Samples, Option<&Samples>),
    settings: Settings,
    cancelled: &AtomicBool,
    mut report: impl FnMut(Epoch),
) -> Result<Vec<f32>, Error> {
    shape.check(initial)?;
    require(settings.batch > 0, "a batch needs at least one sample")?;
    let fits = |samples: &Samples| samples.inputs() == shape.sample_width();
    require(fits(training) && validation.is_none_or(fits), "the inputs do not match the network's shape")?;
    let can_round = shape.factors == 0 && Bfloat16::detect(settings.level).is_some();
    require(training.rounding().is_none() || can_round, "this network cannot train in mixed precision")?;
    require(validation.and_then(Samples::rounding).is_none(), "validation runs in single precision")?;

    let start = Instant::now();
    let (count, batch, level) = (training.count(), settings.batch.min(training.count()), settings.level);
    let work = batch * (initial.len() - shape.groups * shape.factors) / dispatch!(level, simd => lanes(simd));
    let chunks = (work / HANDOVER_WORK).isqrt().min(batch / (TILE / 2)).clamp(1, MOST_CHUNKS);
    let chunks = 1 << chunks.ilog2();
    let rounded = training.rounding().map(|format| Rounded::new(shape, format));
    let state =
        RwLock::new(Round { parameters: initial.to_vec(), rounded, samples: training, order: None, positions: 0..0 });
    let tally = Tally::new(chunks, || Partial { gradient: vec![0.0; initial.len()], squares: 0.0 });

    let job = |worker: &mut Worker, task: Task| {
        let round = state.read().expect(POISONED);
        let (chunk, used) = (cut(&round, &task, chunks), round.order.map_or(0, |_| initial.len()));
        let fill = |Partial { gradient, squares }: &mut Partial| {
            gradient[..used].fill(0.0);
            let gradient = round.order.map(|_| gradient.as_mut_slice());
            *squares = match (&round.rounded, round.samples.rounding(), level) {
                #[cfg(target_arch = "x86_64")]
                (Some(rounded), Some(_), Level::Avx512(simd)) => worker.run(simd, rounded.weights(), &chunk, gradient),
                _ => dispatch!(level, simd => worker.run(simd, Weights::single(&round.parameters), &chunk, gradient)),
            };
        };
        tally.put(task.index, fill, |total, part| {
            dispatch!(level, simd => adam::accumulate(simd, &mut total.gradient[..used], &part.gradient));
            total.squares += part.squares;
        });
    };
    let worker = || Worker::new(shape, settings.huber_threshold);
    parallel::team(settings.threads, chunks, worker, job, |play| {
        let mut sweep = |samples, order, positions| {
            if cancelled.load(Ordering::Relaxed) {
                return Err(Error::Cancelled);
            }
            let mut round = state.write().expect(POISONED);
            (round.samples, round.order, round.positions) = (samples, order, positions);
            if let (Round { parameters, rounded: Some(rounded), .. }, Some(_)) = (&mut *round, order) {
                dispatch!(level, simd => rounded.update(simd, shape, parameters));
            }
            drop(round);
            play();
            Ok(tally.total().squares)
        };
        let mut generator = rand_pcg::Pcg64::seed_from_u64(settings.seed);
        let mut stepper = match settings.optimiser {
            Optimiser::Adam => Stepper::Adam(Adam::new(initial.len(), settings.weight_decay)),
            Optimiser::Soap => Stepper::Soap(Soap::new(shape, settings.weight_decay)),
        };
        for number in 1..=settings.epochs {
            let order = Order::shuffled(count, &mut generator);
            let mut squares = 0.0;
            for first in (0..count).step_by(batch) {
                let positions = first..count.min(first + batch);
                let scale = 2.0 / positions.len() as f32;
                squares += sweep(training, Some(order), positions)?;
                let rate =
                    settings.rate_at(((number - 1) as f64 + first as f64 / count as f64) / settings.epochs as f64);
                let parameters = &mut state.write().expect(POISONED).parameters;
                let gradient = &tally.total().gradient;
                match &mut stepper {
                    Stepper::Adam(moments) => {
                        dispatch!(level, simd => adam::step(simd, moments, parameters, gradient, scale, rate));
                    }
                    Stepper::Soap(moments) => {
                        dispatch!(level, simd => moments.step(simd, parameters, gradient, scale, rate))
                    }
                }
            }
            let validate = |samples| sweep(samples, None, 0..samples.count()).map(|sum| sum / samples.count() as f64);
            let validation_loss = validation.map(validate).transpose()?;
            let parameters = state.read().expect(POISONED).parameters.clone();
            if !(squares.is_finite() && parameters.iter().all(|value| value.is_finite())) {
                return Err(Error::Diverged { epoch: number });
            }
            let seconds = start.elapsed().as_secs_f64();
            report(Epoch { number, train_loss: squares / count as f64, validation_loss, seconds, parameters });
        }
        Ok(state.read().expect(POISONED).parameters.clone())
    })
}

impl Settings {
    fn rate_at(&self, progress: f64) -> f32 {
        let height = 0.5 * (1.0 + (std::f64::consts::PI * progress).cos());
        self.final_rate + (self.rate - self.final_rate) * height as f32
    }
}

/// The task's part of a round. Edges fall on whole groups, so only a batch's last tile is ragged.
fn cut<'a>(round: &Round<'a>, task: &Task, chunks: usize) -> Chunk<'a> {
    let Range { start, end } = round.positions;
    let edge = |index: usize| end.min(start + ((end - start) * index / chunks).next_multiple_of(super::tile::GROUP));
    let last_at_home = task.index + 1 == task.home.end;
    let next = if last_at_home { edge(task.home.start) + (end - start) } else { edge(task.index + 1) };
    Chunk { samples: round.samples, order: round.order, positions: edge(task.index)..edge(task.index + 1), next }
}
