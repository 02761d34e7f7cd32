use super::{Floats, Out, level, same_length, values};
use crate::calibrate::mixture::{self, Mixture};
use crate::calibrate::{self, Smile, heston, smoother, svi};
use crate::parallel;
use crate::pricing::batch;
use crate::pricing::heston::{Effort, Heston};
use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::{PyArithmeticError, PyValueError};
use pyo3::{create_exception, prelude::*};

create_exception!(_core, NoFit, PyArithmeticError);

impl From<calibrate::Error> for PyErr {
    fn from(error: calibrate::Error) -> Self {
        NoFit::new_err(error.to_string())
    }
}

type Atoms = Vec<(f64, f64)>;

/// Quotes in order of `tau` and `k`. Read from the attributes of a Python object.
#[derive(FromPyObject)]
pub struct Quotes<'py> {
    tau: Floats<'py>,
    k: Floats<'py>,
    vols: Floats<'py>,
    noise: Floats<'py>,
}

impl Quotes<'_> {
    fn smiles(&self, any_sign: bool) -> PyResult<Vec<Smile<'_>>> {
        let (taus, ks, vols, noise) = (values(&self.tau)?, values(&self.k)?, values(&self.vols)?, values(&self.noise)?);
        same_length(&[taus.len(), ks.len(), vols.len(), noise.len()])?;
        Smile::each(taus, [ks, vols, noise], any_sign)
            .ok_or_else(|| PyValueError::new_err("the quotes must be finite, positive and in order"))
    }
}

fn by_expiry<'py>(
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
    let (smiles, level) = (quotes.smiles(false)?, level(simd)?);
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
    let (smiles, level) = (quotes.smiles(false)?, level(simd)?);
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

/// For each quote, from the others of its expiry: its expected value, the standard error of that, and
/// the scatter of the expiry's quotes over their noise.
#[pyfunction]
pub fn smooth_smiles<'py>(py: Python<'py>, quotes: Quotes, threads: usize) -> PyResult<Out<'py>> {
    let smiles = quotes.smiles(true)?;
    let rows = |smile: &Smile| match smoother::smooth(smile.ks, smile.vols, smile.noise) {
        Some(fit) => {
            fit.points.iter().map(|point| [point.expected, fit.scatter * point.variance.sqrt(), fit.scatter]).collect()
        }
        None => vec![[f64::NAN; 3]; smile.ks.len()],
    };
    Ok(py.detach(|| parallel::map(threads, smiles.iter(), rows).concat().into_flattened()).into_pyarray(py))
}

#[pyclass(frozen)]
pub struct Mixtures {
    expiries: Vec<Mixture>,
    #[pyo3(get)]
    trust: Vec<f64>,
}

#[pymethods]
impl Mixtures {
    #[new]
    fn fit(py: Python, quotes: Quotes, threads: usize) -> PyResult<Self> {
        let smiles = quotes.smiles(false)?;
        let (expiries, trust) = py.detach(|| mixture::fit(&smiles, threads))?;
        Ok(Self { expiries, trust })
    }

    /// Each expiry's `tau`, kernel, and atoms with their probabilities.
    fn describe(&self) -> Vec<(f64, f64, Atoms)> {
        self.expiries.iter().map(|mixture| (mixture.tau, mixture.kernel, mixture.atoms.clone())).collect()
    }

    fn vols<'py>(&self, k: Floats<'py>, tau: Floats, threads: usize) -> PyResult<Out<'py>> {
        by_expiry(&k, &tau, threads, |tau, ks| {
            let mixture = Mixture::at(&self.expiries, tau);
            ks.iter().map(|&k| mixture.vol(k)).collect()
        })
    }
}
