use super::{Floats, same_length, values};
use crate::decimals;
use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

#[pyfunction]
pub fn to_counts(py: Python, prices: Floats, mut counts: PyReadwriteArray1<i32>) -> PyResult<Option<f64>> {
    let (prices, counts) = (values(&prices)?, counts.as_slice_mut()?);
    same_length(&[prices.len(), counts.len()])?;
    Ok(py.detach(|| decimals::to_counts(prices, counts)))
}

#[pyfunction]
pub fn from_counts(
    py: Python,
    counts: PyReadonlyArray1<i32>,
    scale: f64,
    mut prices: PyReadwriteArray1<f64>,
) -> PyResult<()> {
    let (counts, prices) = (values(&counts)?, prices.as_slice_mut()?);
    same_length(&[prices.len(), counts.len()])?;
    py.detach(|| decimals::from_counts(counts, scale, prices));
    Ok(())
}
