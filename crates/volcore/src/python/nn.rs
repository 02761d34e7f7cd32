//! Networks: their samples, their training and their predictions.

use super::{Out, level, same_length, values};
use crate::calibrate::factors::{self, Observed, Prior};
use crate::nn;
use crate::simd::{MIXED_PRECISION, bfloat::Bfloat16};
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::{PyArithmeticError, PyException, PyMemoryError, PyValueError};
use pyo3::{create_exception, prelude::*};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

create_exception!(_core, Diverged, PyArithmeticError);
create_exception!(_core, Cancelled, PyException);

impl From<nn::Error> for PyErr {
    fn from(error: nn::Error) -> Self {
        let message = error.to_string();
        match error {
            nn::Error::Diverged { .. } => Diverged::new_err(message),
            nn::Error::Cancelled => Cancelled::new_err(message),
            nn::Error::OutOfMemory => PyMemoryError::new_err(message),
            nn::Error::Invalid(_) | nn::Error::NotFinite { .. } => PyValueError::new_err(message),
        }
    }
}

type Vector<'py> = Out<'py, f32>;

#[pyclass(frozen)]
pub struct Samples(nn::Samples);

#[pymethods]
impl Samples {
    /// Given `round_for`, an instruction set, they are rounded to bfloat16 if that one trains faster so.
    #[new]
    #[pyo3(signature = (inputs, targets, weights, round_for=None))]
    fn new(
        py: Python,
        inputs: PyReadonlyArray2<f32>,
        targets: PyReadonlyArray1<f32>,
        weights: PyReadonlyArray1<f32>,
        round_for: Option<&str>,
    ) -> PyResult<Self> {
        let rounding =
            round_for.filter(|&name| name == MIXED_PRECISION).map(level).transpose()?.and_then(Bfloat16::detect);
        same_length(&[inputs.shape()[0], targets.len()])?;
        let (inputs, targets, weights) = (values(&inputs)?, values(&targets)?, values(&weights)?);
        Ok(Self(py.detach(|| nn::Samples::new(inputs, targets, weights, rounding))?))
    }
}

/// Lets another thread follow and stop training, which then never needs the GIL.
#[pyclass(frozen)]
#[derive(Default)]
pub struct Monitor {
    cancelled: AtomicBool,
    epochs: Mutex<Vec<nn::Epoch>>,
}

#[pymethods]
impl Monitor {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    fn take_epochs<'py>(&self, py: Python<'py>) -> Vec<(usize, f64, Option<f64>, f64, Vector<'py>)> {
        let epochs = std::mem::take(&mut *self.epochs.lock().unwrap_or_else(PoisonError::into_inner));
        let convert =
            |e: nn::Epoch| (e.number, e.train_loss, e.validation_loss, e.seconds, e.parameters.into_pyarray(py));
        epochs.into_iter().map(convert).collect()
    }
}

/// Read from the attributes of a Python object.
#[derive(FromPyObject)]
struct Schedule {
    epochs: usize,
    batch: usize,
    rate: f32,
    final_rate: f32,
    weight_decay: f32,
    huber_threshold: f32,
    seed: u64,
    optimiser: String,
}

#[pyclass(frozen)]
pub struct Network {
    shape: nn::Shape,
    level: crate::simd::Level,
    threads: usize,
}

#[pymethods]
impl Network {
    #[new]
    fn new(inputs: usize, hidden: Vec<usize>, activation: &str, simd: &str, threads: usize) -> PyResult<Self> {
        let activation = match activation {
            "relu" => nn::Activation::Relu,
            "tanh" => nn::Activation::Tanh,
            "softplus" => nn::Activation::Softplus,
            _ => return Err(PyValueError::new_err(format!("unknown activation {activation}"))),
        };
        Ok(Self { shape: nn::Shape::new(inputs, &hidden, activation)?, level: level(simd)?, threads })
    }

    /// The same network, for training together with free factors as its last inputs.
    fn with_factors(&self, groups: usize, factors: usize) -> PyResult<Self> {
        Ok(Self { shape: self.shape.clone().with_factors(groups, factors)?, ..*self })
    }

    /// `day` is the inputs, targets and precisions, and `prior` the centre and the whitening matrix.
    fn solve_factors<'py>(
        &self,
        py: Python<'py>,
        parameters: PyReadonlyArray1<f32>,
        day: (PyReadonlyArray2<f32>, PyReadonlyArray1<f64>, PyReadonlyArray1<f64>),
        prior: (PyReadonlyArray1<f64>, PyReadonlyArray2<f64>),
    ) -> PyResult<Out<'py>> {
        let (parameters, [rows, width]) = (values(&parameters)?, [0, 1].map(|axis| day.0.shape()[axis]));
        let day = Observed { inputs: values(&day.0)?, targets: values(&day.1)?, precisions: values(&day.2)? };
        let prior = Prior { centre: values(&prior.0)?, whitening: values(&prior.1)? };
        self.shape.check(parameters)?;
        same_length(&[rows, day.targets.len(), day.precisions.len()])?;
        let factors = prior.centre.len();
        same_length(&[self.shape.inputs(), width + factors, width.max(1) + factors.max(1)])?;
        same_length(&[prior.whitening.len(), factors * factors])?;
        Ok(py.detach(|| factors::solve(&self.shape, parameters, &day, &prior, self.level))?.into_pyarray(py))
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        parameters: PyReadonlyArray1<f32>,
        inputs: PyReadonlyArray2<f32>,
    ) -> PyResult<Vector<'py>> {
        let mut outputs = vec![0.0; inputs.shape()[0]];
        let (parameters, inputs) = (values(&parameters)?, values(&inputs)?);
        py.detach(|| nn::predict(&self.shape, parameters, inputs, &mut outputs, self.level, self.threads))?;
        Ok(outputs.into_pyarray(py))
    }

    fn train<'py>(
        &self,
        py: Python<'py>,
        initial: PyReadonlyArray1<f32>,
        training: &Samples,
        validation: Option<&Samples>,
        schedule: Schedule,
        monitor: &Monitor,
    ) -> PyResult<Vector<'py>> {
        let Schedule { epochs, batch, rate, final_rate, weight_decay, huber_threshold, seed, optimiser } = schedule;
        let optimiser = match optimiser.as_str() {
            "adam" => nn::Optimiser::Adam,
            "soap" => nn::Optimiser::Soap,
            _ => return Err(PyValueError::new_err(format!("unknown optimiser {optimiser}"))),
        };
        let (level, threads) = (self.level, self.threads);
        let settings = nn::Settings {
            optimiser,
            epochs,
            batch,
            rate,
            final_rate,
            weight_decay,
            huber_threshold,
            seed,
            level,
            threads,
        };
        let (initial, samples) = (values(&initial)?, (&training.0, validation.map(|samples| &samples.0)));
        let report = |epoch| monitor.epochs.lock().unwrap_or_else(PoisonError::into_inner).push(epoch);
        let parameters =
            py.detach(|| nn::train(&self.shape, initial, samples, settings, &monitor.cancelled, report))?;
        Ok(parameters.into_pyarray(py))
    }
}
