//! The default fit, and the check of a surface for arbitrage.

use super::calibrate::{Counts, by_expiry, runs};
use super::{Flags, Floats, Out, level, same_length, values};
use crate::calibrate::arbitrage;
use crate::calibrate::mixture::batch::{Batch, Review, Underlying};
use crate::calibrate::mixture::{Fitted, Mixture};
use crate::parallel;
use numpy::{Element, IntoPyArray, PyArray1};
use pyo3::{prelude::*, types::PyDict};
use std::ops::Range;

/// Many underlyings' quotes, read from the attributes of a Python object. `sizes` and `on_futures` have an entry for
/// each underlying, and the rest one for each quote.
#[derive(FromPyObject)]
pub struct Quotes<'py> {
    sizes: Counts<'py>,
    on_futures: Flags<'py>,
    tau: Floats<'py>,
    k: Floats<'py>,
    iv: Floats<'py>,
    noise: Floats<'py>,
    iv_bid: Floats<'py>,
    iv_ask: Floats<'py>,
}

impl Quotes<'_> {
    fn batch(&self) -> PyResult<(Batch<'_>, Vec<Underlying>)> {
        let (rows, on_futures) = (runs(values(&self.sizes)?), values(&self.on_futures)?);
        let (taus, ks, vols) = (values(&self.tau)?, values(&self.k)?, values(&self.iv)?);
        let (noise, bids, asks) = (values(&self.noise)?, values(&self.iv_bid)?, values(&self.iv_ask)?);
        let count = rows.last().map_or(0, |rows| rows.end);
        same_length(&[rows.len(), on_futures.len()])?;
        same_length(&[count, taus.len(), ks.len(), vols.len(), noise.len(), bids.len(), asks.len()])?;
        let underlyings = rows.into_iter().zip(on_futures).map(|(rows, &on_futures)| Underlying { rows, on_futures });
        Ok((Batch { taus, ks, vols, noise, bids, asks }, underlyings.collect()))
    }
}

/// For each quote, how far the others of its underlying contradict it.
#[pyfunction]
pub fn quote_excesses<'py>(py: Python<'py>, quotes: Quotes, threads: usize) -> PyResult<Out<'py>> {
    let (batch, underlyings) = quotes.batch()?;
    Ok(py.detach(|| batch.excesses(&underlyings, threads)).into_pyarray(py))
}

/// Columns by name. `failure` has an entry for each underlying, and the others cover only those that were fitted.
/// Only surfaces that are `checked` have `vols` and counts of arbitrage.
#[pyfunction]
pub fn fit_mixtures<'py>(
    py: Python<'py>,
    quotes: Quotes,
    checked: bool,
    simd: &str,
    threads: usize,
) -> PyResult<Bound<'py, PyDict>> {
    let ((batch, underlyings), level) = (quotes.batch()?, level(simd)?);
    let results = py.detach(|| batch.fit(&underlyings, checked, level, threads));

    let columns = PyDict::new(py);
    let failures: Vec<_> = results.iter().map(|result| result.as_ref().err().map(ToString::to_string)).collect();
    columns.set_item("failure", failures)?;
    let (fits, reviews): (Vec<Fitted>, Vec<Review>) = results.into_iter().flatten().unzip();
    let mixtures = || fits.iter().flat_map(|fit| &fit.mixtures);
    let atoms = || mixtures().flat_map(|mixture| &mixture.atoms);
    put(&columns, "expiries", fits.iter().map(|fit| fit.mixtures.len() as u32))?;
    put(&columns, "taus", mixtures().map(|mixture| mixture.tau))?;
    put(&columns, "kernels", mixtures().map(|mixture| mixture.kernel))?;
    put(&columns, "counts", mixtures().map(|mixture| mixture.atoms.len() as u32))?;
    put(&columns, "values", atoms().map(|atom| atom.0))?;
    put(&columns, "weights", atoms().map(|atom| atom.1))?;
    put(&columns, "atm_errors", fits.iter().flat_map(|fit| &fit.atm_errors).copied())?;
    put(&columns, "trust", fits.iter().flat_map(|fit| &fit.trust).copied())?;
    put(&columns, "excesses", fits.iter().flat_map(|fit| &fit.excesses).copied())?;
    put(&columns, "vols", reviews.iter().flat_map(|review| &review.vols).copied())?;
    put(&columns, "atm_vols", reviews.iter().flat_map(|review| &review.atm_vols).copied())?;
    put(&columns, "calendar", reviews.iter().map(|review| review.violations.calendar as u32))?;
    put(&columns, "butterfly", reviews.iter().map(|review| review.violations.butterfly as u32))?;
    put(&columns, "checked", reviews.iter().map(|review| review.violations.checked as u32))?;
    Ok(columns)
}

fn put<T: Element>(columns: &Bound<PyDict>, name: &str, column: impl Iterator<Item = T>) -> PyResult<()> {
    columns.set_item(name, PyArray1::from_iter(columns.py(), column))
}

/// The mixtures of some expiries, read from the attributes of a Python object.
#[derive(FromPyObject)]
pub struct Mixtures<'py> {
    taus: Floats<'py>,
    kernels: Floats<'py>,
    counts: Counts<'py>,
    values: Floats<'py>,
    weights: Floats<'py>,
}

impl Mixtures<'_> {
    fn expiries(&self) -> PyResult<Vec<Mixture>> {
        let (taus, kernels, rows) = (values(&self.taus)?, values(&self.kernels)?, runs(values(&self.counts)?));
        let (means, weights) = (values(&self.values)?, values(&self.weights)?);
        same_length(&[taus.len(), kernels.len(), rows.len()])?;
        same_length(&[rows.last().map_or(0, |rows| rows.end), means.len(), weights.len()])?;
        let expiry = |(index, rows): (usize, Range<usize>)| Mixture {
            tau: taus[index],
            kernel: kernels[index],
            atoms: rows.map(|row| (means[row], weights[row])).collect(),
        };
        Ok(rows.into_iter().enumerate().map(expiry).collect())
    }
}

/// The log-moneyness at which each expiry has each of Black's `d1s`, and the vol there, expiry after expiry.
#[pyfunction]
pub fn mixtures_at_d1<'py>(
    py: Python<'py>,
    mixtures: Mixtures,
    d1s: Vec<f64>,
    simd: &str,
    threads: usize,
) -> PyResult<(Out<'py>, Out<'py>)> {
    let (expiries, level) = (mixtures.expiries()?, level(simd)?);
    let found = py.detach(|| parallel::map(threads, expiries.iter(), |expiry| expiry.at_d1(&d1s, level)));
    let (ks, vols): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    Ok((ks.concat().into_pyarray(py), vols.concat().into_pyarray(py)))
}

/// The vol of each expiry's variance swap, from its own run of `k`, of so many `sizes`.
#[pyfunction]
pub fn mixture_swap_vols<'py>(
    mixtures: Mixtures,
    sizes: Counts,
    k: Floats<'py>,
    simd: &str,
    threads: usize,
) -> PyResult<Out<'py>> {
    let (expiries, rows, ks, level) = (mixtures.expiries()?, runs(values(&sizes)?), values(&k)?, level(simd)?);
    same_length(&[expiries.len(), rows.len()])?;
    same_length(&[rows.last().map_or(0, |rows| rows.end), ks.len()])?;
    let vol = |(expiry, rows): (&Mixture, Range<usize>)| expiry.swap_vol(&ks[rows], level);
    Ok(k.py().detach(|| parallel::map(threads, expiries.iter().zip(rows), vol)).into_pyarray(k.py()))
}

/// The implied vols of one underlying's mixtures, at any points.
#[pyfunction]
pub fn mixture_vols<'py>(
    mixtures: Mixtures,
    k: Floats<'py>,
    tau: Floats,
    simd: &str,
    threads: usize,
) -> PyResult<Out<'py>> {
    let (expiries, level) = (mixtures.expiries()?, level(simd)?);
    by_expiry(&k, &tau, threads, |tau, ks| Mixture::at(&expiries, tau, level).vols(ks, level))
}

/// The log-moneyness and the times at which to check a surface, for quotes in order of `tau`.
#[pyfunction]
pub fn arbitrage_grid<'py>(k: Floats<'py>, tau: Floats, vols: Floats) -> PyResult<(Out<'py>, Out<'py>)> {
    let (across, times) = arbitrage::grid(values(&k)?, values(&tau)?, values(&vols)?);
    Ok((across.into_pyarray(k.py()), times.into_pyarray(k.py())))
}

/// The numbers of calendar violations, of butterfly violations and of points, in a row of calls for each time.
#[pyfunction]
pub fn count_arbitrage(strikes: Floats, calls: Floats, on_futures: bool) -> PyResult<(usize, usize, usize)> {
    let found = arbitrage::count(values(&strikes)?, values(&calls)?, on_futures);
    Ok((found.calendar, found.butterfly, found.checked))
}

/// For each inner strike: whether selling its call at `bodies` and buying its neighbours at `wings` is an arbitrage.
#[pyfunction]
pub fn butterflies<'py>(strikes: Floats<'py>, wings: Floats, bodies: Floats) -> PyResult<Out<'py, bool>> {
    Ok(PyArray1::from_iter(strikes.py(), arbitrage::butterflies(values(&strikes)?, values(&wings)?, values(&bodies)?)))
}
