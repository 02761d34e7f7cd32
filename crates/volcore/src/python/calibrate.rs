use super::{level, same_length, values};
use crate::calibrate::mixture::{self, Mixture};
use crate::calibrate::{self, Smile, heston, smoother, svi};
use crate::parallel;
use crate::pricing::heston::{Effort, Heston};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::{PyArithmeticError, PyValueError};
use pyo3::{create_exception, prelude::*};

create_exception!(_core, NoFit, PyArithmeticError);

impl From<calibrate::Error> for PyErr {
    fn from(error: calibrate::Error) -> Self {
        NoFit::new_err(error.to_string())
    }
}

type Floats<'py> = PyReadonlyArray1<'py, f64>;
type Atoms = Vec<(f64, f64)>;
type Out<'py> = Bound<'py, PyArray1<f64>>;

/// Quotes in order of `tau` and `k`. Read from the attributes of a Python object.
#[derive(FromPyObject)]
pub struct Quotes<'py> {
    tau: Floats<'py>,
    k: Floats<'py>,
    vols: Floats<'py>,
    noise: Floats<'py>,
}

impl Quotes<'_> {
    /// With `any_sign`, the vols may be any finite numbers.
    fn smiles(&self, any_sign: bool) -> PyResult<Vec<Smile<'_>>> {
        let (taus, ks, vols, noise) = (values(&self.tau)?, values(&self.k)?, values(&self.vols)?, values(&self.noise)?);
        same_length(&[taus.len(), ks.len(), vols.len(), noise.len()])?;
        let positive = |values: &[f64]| values.iter().all(|&value| value > 0.0);
        let finite = [taus, ks, vols, noise].concat().iter().all(|value| value.is_finite());
        if !(finite
            && positive(taus)
            && positive(noise)
            && (any_sign || positive(vols))
            && taus.iter().zip(ks).is_sorted())
        {
            return Err(PyValueError::new_err("the quotes must be finite, positive and in order"));
        }
        let mut end = 0;
        let smile = |run: &[f64]| {
            let rows = end..end + run.len();
            end = rows.end;
            Smile { tau: run[0], ks: &ks[rows.clone()], vols: &vols[rows.clone()], noise: &noise[rows] }
        };
        Ok(taus.chunk_by(|a, b| a == b).map(smile).collect())
    }
}

/// Evaluates points in any order, with one call of `smile` for each distinct `tau`.
fn by_expiry<'py>(
    k: &Floats<'py>,
    tau: &Floats,
    threads: usize,
    smile: impl Fn(f64, &[f64]) -> Vec<f64> + Sync,
) -> PyResult<Out<'py>> {
    let (ks, taus) = (values(k)?, values(tau)?);
    same_length(&[ks.len(), taus.len()])?;
    let results = k.py().detach(|| {
        let mut rows: Vec<_> =
            (0..ks.len()).filter(|&row| ks[row].is_finite() && taus[row].is_finite() && taus[row] > 0.0).collect();
        rows.sort_by(|&a, &b| taus[a].total_cmp(&taus[b]));
        let runs = rows.chunk_by(|&a, &b| taus[a] == taus[b]).flat_map(|run| run.chunks(4096));
        let found = parallel::map(threads, runs, |run| {
            smile(taus[run[0]], &run.iter().map(|&row| ks[row]).collect::<Vec<_>>())
        });
        let mut results = vec![f64::NAN; ks.len()];
        rows.iter().zip(found.into_iter().flatten()).for_each(|(&row, value)| results[row] = value);
        results
    });
    Ok(results.into_pyarray(k.py()))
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
    let values = if as_vols { Heston::vols } else { Heston::time_values };
    by_expiry(&k, &tau, threads, |tau, ks| values(&model, tau, ks, effort).into_iter().map(|row| row[0]).collect())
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
    let fit = |smile: &Smile| {
        if model == "svi" { svi::fit(smile).map(|found| found.0) } else { heston::fit(&[*smile], level, 1) }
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
