//! The Python module `volcli._core`. It converts values and releases the GIL, and does nothing else.

mod calibrate;
mod chain;
mod nn;
mod pricing;

use crate::pricing::Dividend;
use crate::simd::{self, Level};
use numpy::{Element, PyReadonlyArray, PyUntypedArrayMethods, ndarray::Dimension};
use pyo3::{exceptions::PyValueError, prelude::*};

/// An array's values. NumPy would hand over a column-major array just as willingly, so that is refused.
fn values<'a, T: Element, D: Dimension>(array: &'a PyReadonlyArray<T, D>) -> PyResult<&'a [T]> {
    if array.is_c_contiguous() {
        Ok(array.as_slice()?)
    } else {
        Err(PyValueError::new_err("the array must be C-contiguous"))
    }
}

fn same_length(lengths: &[usize]) -> PyResult<()> {
    let equal = lengths.windows(2).all(|pair| pair[0] == pair[1]);
    equal.then_some(()).ok_or_else(|| PyValueError::new_err("the arrays must have the same length"))
}

/// The dividends that go ex after `today`, in order and timed from it.
fn dividends_after(schedule: &[(f64, f64)], today: f64) -> Vec<Dividend> {
    // The rounding of two large times must not move a dividend past an expiry on the same day.
    let timed = schedule.iter().map(|&(time, amount)| Dividend { time: time - today - 1e-9, amount });
    let mut dividends: Vec<_> = timed.filter(|dividend| dividend.time > 0.0).collect();
    dividends.sort_by(|a, b| a.time.total_cmp(&b.time));
    dividends
}

fn level(name: &str) -> PyResult<Level> {
    let found = simd::levels().into_iter().find(|&(known, _)| known == name);
    found.map(|(_, level)| level).ok_or_else(|| PyValueError::new_err(format!("this processor has no {name}")))
}

#[pyfunction]
fn simd_levels() -> Vec<&'static str> {
    simd::levels().into_iter().map(|(name, _)| name).collect()
}

#[pyfunction]
fn fma_peak(py: Python, simd: &str, threads: usize) -> PyResult<f64> {
    let level = level(simd)?;
    Ok(py.detach(|| simd::peak::fma_peak(level, threads)))
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::calibrate::{Mixtures, NoFit, fit_heston, fit_slices, heston_values, smooth_smiles, svi_variances};
    #[pymodule_export]
    use super::nn::{Cancelled, Diverged, Monitor, Network, Samples};
    #[pymodule_export]
    use super::pricing::{implied_vols, option_prices};
    #[pymodule_export]
    use super::{chain::solve_chains, fma_peak, simd_levels};

    #[pymodule_export]
    const DEBUG_BUILD: bool = cfg!(debug_assertions);
    #[pymodule_export]
    const VERDICTS: [&str; 13] = crate::chain::Verdict::NAMES;
    #[pymodule_export]
    const SPOT_NOISE_HORIZON: f64 = crate::chain::SPOT_NOISE_HORIZON;
    #[pymodule_export]
    const HESTON_BOUNDS: [(f64, f64); 5] = crate::calibrate::heston::BOUNDS;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
