use super::{Floats, Out, level, same_length, values};
use crate::calibrate::{self, Smile, heston, smoother, svi};
use crate::parallel;
use crate::pricing::batch;
use crate::pricing::heston::{Effort, Heston};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::{PyArithmeticError, PyValueError};
use pyo3::{create_exception, prelude::*};
use std::ops::Range;

create_exception!(_core, NoFit, PyArithmeticError);

impl From<calibrate::Error> for PyErr {
    fn from(error: calibrate::Error) -> Self {
        NoFit::new_err(error.to_string())
    }
}

pub(super) type Counts<'py> = PyReadonlyArray1<'py, u32>;

/// Quotes in order of `tau` and `k`. Read from the attributes of a Python object.
#[derive(FromPyObject)]
pub struct Quotes<'py> {
    tau: Floats<'py>,
    k: Floats<'py>,
    vols: Floats<'py>,
    noise: Floats<'py>,
}

impl Quotes<'_> {
    fn smiles(&self) -> PyResult<Vec<Smile<'_>>> {
        let (taus, ks, vols, noise) = (values(&self.tau)?, values(&self.k)?, values(&self.vols)?, values(&self.noise)?);
        same_length(&[taus.len(), ks.len(), vols.len(), noise.len()])?;
        Smile::each(taus, [ks, vols, noise])
            .ok_or_else(|| PyValueError::new_err("the quotes must be finite, positive and in order"))
    }
}

pub(super) fn by_expiry<'py>(
    k: &Floats<'py>,
    tau: &Floats,
    threads: usize,
    smile: impl Fn(f64, &[f64]) -> Vec<f64> + Send + Sync,
) -> PyResult<Out<'py>> {
    let (ks, taus) = (values(k)?, values(tau)?);
    same_length(&[ks.len(), taus.len()])?;
    Ok(k.py().detach(|| batch::by_expiry(ks, taus, threads, smile)).into_pyarray(k.py()))
}

/// Implied vols, or else time values as fractions of the forward.
#[pyfunction]
pub fn heston_values<'py>(
    parameters: [f64; 5],
    k: Floats<'py>,
    tau: Floats,
    as_vols: bool,
    simd: &str,
    threads: usize,
) -> PyResult<Out<'py>> {
    let (model, effort) = (Heston::from_array(parameters), Effort::for_pricing(level(simd)?));
    by_expiry(&k, &tau, threads, |tau, ks| match as_vols {
        true => model.surface_vols(tau, ks, effort),
        false => model.time_values(tau, ks, effort).into_iter().map(|row| row[0]).collect(),
    })
}

#[pyfunction]
pub fn fit_heston(py: Python, quotes: Quotes, simd: &str, threads: usize) -> PyResult<[f64; 5]> {
    let (smiles, level) = (quotes.smiles()?, level(simd)?);
    Ok(py.detach(|| heston::fit(&smiles, level, threads))?)
}

/// For each expiry: the five parameters of `svi` or `heston`, or why there are none.
#[pyfunction]
pub fn fit_slices(
    py: Python,
    quotes: Quotes,
    model: &str,
    simd: &str,
    threads: usize,
) -> PyResult<Vec<(Option<[f64; 5]>, String)>> {
    let (smiles, level) = (quotes.smiles()?, level(simd)?);
    let fit: &(dyn Fn(&Smile) -> _ + Sync) = match model {
        "svi" => &|smile| svi::fit(smile).map(|found| found.0),
        "heston" => &|smile| heston::fit(&[*smile], level, 1),
        _ => return Err(PyValueError::new_err(format!("unknown model {model}"))),
    };
    let fits = py.detach(|| parallel::map(threads, smiles.iter(), fit));
    Ok(fits
        .into_iter()
        .map(|fit| fit.map_or_else(|error| (None, error.to_string()), |found| (Some(found), String::new())))
        .collect())
}

#[pyfunction]
pub fn svi_variances<'py>(parameters: [f64; 5], k: Floats<'py>) -> PyResult<Out<'py>> {
    Ok(PyArray1::from_iter(k.py(), values(&k)?.iter().map(|&k| svi::Svi(parameters).total_variance(k))))
}

/// Three numbers for each point, from the others of its group: its expected value, the standard error of that, and
/// the scatter of the group's points over their noise. Groups are runs of `sizes` points, each in order of `x`.
#[pyfunction]
pub fn smooth_smiles<'py>(
    sizes: Counts,
    x: Floats<'py>,
    y: Floats,
    noise: Floats,
    threads: usize,
) -> PyResult<Out<'py>> {
    let (groups, xs, ys, noise) = (runs(values(&sizes)?), values(&x)?, values(&y)?, values(&noise)?);
    same_length(&[groups.last().map_or(0, |group| group.end), xs.len(), ys.len(), noise.len()])?;
    let rows =
        |group: Range<usize>| match smoother::smooth(&xs[group.clone()], &ys[group.clone()], &noise[group.clone()]) {
            Some(fit) => fit
                .points
                .iter()
                .map(|point| [point.expected, fit.scatter * point.variance.sqrt(), fit.scatter])
                .collect(),
            None => vec![[f64::NAN; 3]; group.len()],
        };
    Ok(x.py()
        .detach(|| parallel::map(threads, groups.into_iter(), rows).concat().into_flattened())
        .into_pyarray(x.py()))
}

/// The rows of consecutive groups of these sizes.
pub(super) fn runs(sizes: &[u32]) -> Vec<Range<usize>> {
    let mut end = 0;
    let run = |&size: &u32| {
        end += size as usize;
        end - size as usize..end
    };
    sizes.iter().map(run).collect()
}
