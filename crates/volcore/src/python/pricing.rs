use super::calibrate::{Counts, runs};
use super::{Flags, Floats, Out, level, same_length, values};
use crate::chain::Verdict;
use crate::pricing::{Contract, Schedule, batch, cboe, present_value};
use numpy::{IntoPyArray, PyArray1};
use pyo3::{exceptions::PyIndexError, prelude::*};

/// Arrays with one entry an option. Read from the attributes of a Python object.
#[derive(FromPyObject)]
pub struct Options<'py> {
    strikes: Floats<'py>,
    is_call: Flags<'py>,
    taus: Floats<'py>,
    rates: Floats<'py>,
    forwards: Floats<'py>,
    american: Option<American<'py>>,
    simd: String,
    threads: usize,
}

#[derive(FromPyObject)]
struct American<'py> {
    applies: Flags<'py>,
    spots: Floats<'py>,
    /// The options' dates and the ex-dates, in years on one clock.
    times: Floats<'py>,
    dividends: Vec<(f64, f64)>,
    steps: usize,
}

impl Options<'_> {
    fn columns(&self, count: usize) -> PyResult<batch::Options<'_>> {
        let column = |array| values(array).and_then(|column| same_length(&[count, column.len()]).map(|()| column));
        let american =
            self.american.as_ref().map(|American { applies, spots, times, dividends, steps }| -> PyResult<_> {
                let (applies, dividends) = (values(applies)?, Schedule(dividends));
                same_length(&[count, applies.len()])?;
                Ok(batch::American { applies, spots: column(spots)?, times: column(times)?, dividends, steps: *steps })
            });
        let is_call = values(&self.is_call)?;
        same_length(&[count, is_call.len()])?;
        Ok(batch::Options {
            strikes: column(&self.strikes)?,
            is_call,
            taus: column(&self.taus)?,
            rates: column(&self.rates)?,
            forwards: column(&self.forwards)?,
            american: american.transpose()?,
            level: level(&self.simd)?,
            threads: self.threads,
        })
    }
}

#[pyfunction]
pub fn option_prices<'py>(py: Python<'py>, options: Options, vols: Floats) -> PyResult<Out<'py>> {
    let vols = values(&vols)?;
    let options = options.columns(vols.len())?;
    Ok(py.detach(|| options.prices(vols)).into_pyarray(py))
}

/// The vols, NaN where there is none, and the numbers of their verdicts.
#[pyfunction]
pub fn implied_vols<'py>(py: Python<'py>, options: Options, prices: Floats) -> PyResult<(Out<'py>, Out<'py, u8>)> {
    let prices = values(&prices)?;
    let options = options.columns(prices.len())?;
    let vols = py.detach(|| options.implied_vols(prices));
    Ok((
        PyArray1::from_iter(py, vols.iter().map(|vol| vol.unwrap_or(f64::NAN))),
        PyArray1::from_iter(py, vols.iter().map(|vol| vol.map_or_else(Verdict::from, |_| Verdict::Kept) as u8)),
    ))
}

/// For each schedule's number, date, time to expiry and rate: the present value of the dividends on the way.
#[pyfunction]
pub fn dividend_values<'py>(
    py: Python<'py>,
    schedules: Vec<Vec<(f64, f64)>>,
    owners: Counts,
    times: Floats,
    taus: Floats,
    rates: Floats,
) -> PyResult<Out<'py>> {
    let rows = values(&owners)?.iter().zip(values(&times)?).zip(values(&taus)?).zip(values(&rates)?);
    let value = |(((&owner, &time), &tau), &rate)| {
        let schedule = schedules.get(owner as usize).ok_or_else(|| PyIndexError::new_err("no such schedule"))?;
        Ok(present_value(&Schedule(schedule).within(time, tau), rate))
    };
    Ok(rows.map(value).collect::<PyResult<Vec<_>>>()?.into_pyarray(py))
}

/// Expiries and their quotes, read from the attributes of a Python object. The first three have an entry an expiry.
#[derive(FromPyObject)]
pub struct Strips<'py> {
    sizes: Counts<'py>,
    taus: Floats<'py>,
    rates: Floats<'py>,
    strikes: Floats<'py>,
    is_call: Flags<'py>,
    mids: Floats<'py>,
}

/// Each expiry's yearly variance by Cboe's formula, or NaN.
#[pyfunction]
pub fn cboe_variances<'py>(py: Python<'py>, strips: Strips) -> PyResult<Out<'py>> {
    let (rows, taus, rates) = (runs(values(&strips.sizes)?), values(&strips.taus)?, values(&strips.rates)?);
    let (strikes, is_call, mids) = (values(&strips.strikes)?, values(&strips.is_call)?, values(&strips.mids)?);
    same_length(&[rows.len(), taus.len(), rates.len()])?;
    same_length(&[rows.last().map_or(0, |rows| rows.end), strikes.len(), is_call.len(), mids.len()])?;
    let quote = |row: usize| (Contract { strike: strikes[row], is_call: is_call[row] }, mids[row]);
    let variance = |at: usize| cboe::variance(rows[at].clone().map(quote).collect(), taus[at], rates[at]);
    let variances: Vec<_> = py.detach(|| (0..rows.len()).map(|at| variance(at).unwrap_or(f64::NAN)).collect());
    Ok(variances.into_pyarray(py))
}
