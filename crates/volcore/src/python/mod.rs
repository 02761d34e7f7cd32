//! The Python module `volcli._core`. It converts values and releases the GIL, and does nothing else.

mod calibrate;
mod chain;
mod decimals;
mod forecast;
mod mixture;
mod nn;
mod pricing;
mod sift;

use crate::simd::{self, Level};
use numpy::{Element, PyArray1, PyReadonlyArray, PyReadonlyArray1, PyUntypedArrayMethods, ndarray::Dimension};
use pyo3::{exceptions::PyValueError, prelude::*};

type Floats<'py> = PyReadonlyArray1<'py, f64>;
type Flags<'py> = PyReadonlyArray1<'py, bool>;
type Out<'py, T = f64> = Bound<'py, PyArray1<T>>;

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

fn level(name: &str) -> PyResult<Level> {
    let found = simd::levels().into_iter().find(|&(known, _)| known == name);
    found.map(|(_, level)| level).ok_or_else(|| PyValueError::new_err(format!("this processor has no {name}")))
}

#[pyfunction]
fn simd_levels() -> Vec<&'static str> {
    simd::levels().into_iter().map(|(name, _)| name).collect()
}

#[pyfunction]
fn cores() -> usize {
    crate::parallel::cores()
}

#[pyfunction]
fn fma_peak(py: Python, simd: &str, threads: usize) -> PyResult<f64> {
    let level = level(simd)?;
    Ok(py.detach(|| simd::peak::fma_peak(level, threads)))
}

/// The search for carry makes many small vectors, on which the system's allocator spends a sixth of an import's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::calibrate::{NoFit, fit_heston, fit_slices, heston_values, smooth_smiles, svi_variances};
    #[pymodule_export]
    use super::chain::solve_chains;
    #[pymodule_export]
    use super::decimals::{from_counts, to_counts};
    #[pymodule_export]
    use super::forecast::{Baselines, Chains, Residuals, Smiles, blur_inputs, smile_bends, smooth_residuals};
    #[pymodule_export]
    use super::mixture::{
        arbitrage_grid, butterflies, count_arbitrage, fit_mixtures, mixture_swap_vols, mixture_vols, mixtures_at_d1,
        quote_excesses,
    };
    #[pymodule_export]
    use super::nn::{Cancelled, Diverged, Monitor, Network, Samples};
    #[pymodule_export]
    use super::pricing::{cboe_variances, dividend_values, implied_vols, option_prices};
    #[pymodule_export]
    use super::sift::sift_quotes;
    #[pymodule_export]
    use super::{cores, fma_peak, simd_levels};

    #[pymodule_export]
    const DEBUG_BUILD: bool = cfg!(debug_assertions);
    #[pymodule_export]
    const VERDICTS: [&str; 16] = crate::chain::Verdict::NAMES;
    #[pymodule_export]
    const FORWARD_SOURCES: [&str; 4] = crate::chain::Source::NAMES;
    #[pymodule_export]
    const ARBITRAGE_TOLERANCE: f64 = crate::calibrate::arbitrage::TOLERANCE;
    #[pymodule_export]
    const STEEPEST_WING: f64 = crate::pricing::STEEPEST_WING;
    #[pymodule_export]
    const DEVIATIONS_PER_MEDIAN: f64 = crate::robust::DEVIATIONS_PER_MEDIAN;
    #[pymodule_export]
    const HESTON_BOUNDS: [(f64, f64); 5] = crate::calibrate::heston::BOUNDS;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
