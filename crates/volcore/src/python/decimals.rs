use super::{Floats, same_length, values};
use crate::decimals::{self, Count};
use numpy::{Element, PyReadwriteArray1};
use pyo3::prelude::*;

#[derive(FromPyObject)]
pub enum Counts<'py> {
    Short(PyReadwriteArray1<'py, u16>),
    Long(PyReadwriteArray1<'py, i32>),
}

#[pyfunction]
pub fn to_counts(py: Python, prices: Floats, counts: Counts) -> PyResult<Option<f64>> {
    fn pack<C: Count + Element>(py: Python, prices: &[f64], mut counts: PyReadwriteArray1<C>) -> PyResult<Option<f64>> {
        let counts = counts.as_slice_mut()?;
        same_length(&[prices.len(), counts.len()])?;
        Ok(py.detach(|| decimals::to_counts(prices, counts)))
    }
    match counts {
        Counts::Short(counts) => pack(py, values(&prices)?, counts),
        Counts::Long(counts) => pack(py, values(&prices)?, counts),
    }
}

#[pyfunction]
pub fn from_counts(py: Python, counts: Counts, scale: f64, mut prices: PyReadwriteArray1<f64>) -> PyResult<()> {
    fn unpack<C: Count + Element>(py: Python, counts: &[C], scale: f64, prices: &mut [f64]) -> PyResult<()> {
        same_length(&[prices.len(), counts.len()])?;
        py.detach(|| decimals::from_counts(counts, scale, prices));
        Ok(())
    }
    match counts {
        Counts::Short(counts) => unpack(py, counts.as_slice()?, scale, prices.as_slice_mut()?),
        Counts::Long(counts) => unpack(py, counts.as_slice()?, scale, prices.as_slice_mut()?),
    }
}
