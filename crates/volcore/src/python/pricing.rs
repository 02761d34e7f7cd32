use super::{level, same_length, values};
use crate::parallel;
use crate::pricing::american::EarlyExercise;
use crate::pricing::{Carry, Contract, Expiry, NoVol, black};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

/// Options that a thread takes at a time.
const SHARE: usize = 512;

type Floats<'py> = PyReadonlyArray1<'py, f64>;
type Out<'py, T> = Bound<'py, PyArray1<T>>;

/// Arrays with one entry an option. Read from the attributes of a Python object.
#[derive(FromPyObject)]
pub struct Options<'py> {
    strikes: Floats<'py>,
    is_call: PyReadonlyArray1<'py, bool>,
    taus: Floats<'py>,
    rates: Floats<'py>,
    forwards: Floats<'py>,
    american: Option<American<'py>>,
    simd: String,
    threads: usize,
}

#[derive(FromPyObject)]
struct American<'py> {
    spots: Floats<'py>,
    /// The options' dates and the ex-dates, in years on one clock.
    times: Floats<'py>,
    dividends: Vec<(f64, f64)>,
    steps: usize,
}

impl Options<'_> {
    /// Applies `european` to each option and its number in `given`, or `american` to each run of
    /// options that share an expiry.
    fn apply<R: Copy + Default + Send>(
        &self,
        given: &Floats,
        european: impl Fn(&Expiry, Contract, f64) -> R + Sync,
        american: impl Fn(&EarlyExercise, &Carry, &[(Contract, f64)]) -> Vec<R> + Sync,
    ) -> PyResult<Vec<R>> {
        let (py, level, threads) = (given.py(), level(&self.simd)?, self.threads);
        let (strikes, is_call, given) = (values(&self.strikes)?, values(&self.is_call)?, values(given)?);
        let (taus, rates, forwards) = (values(&self.taus)?, values(&self.rates)?, values(&self.forwards)?);
        same_length(&[given.len(), strikes.len(), is_call.len(), taus.len(), rates.len(), forwards.len()])?;
        let expiry = |row: usize| Expiry { tau: taus[row], rate: rates[row], forward: forwards[row] };
        let contract = |row: usize| Contract { strike: strikes[row], is_call: is_call[row] };
        let mut results = vec![R::default(); given.len()];
        let Some(American { spots, times, dividends, steps }) = &self.american else {
            let fill = |(share, results): (usize, &mut [R])| {
                for (result, row) in results.iter_mut().zip(share * SHARE..) {
                    *result = european(&expiry(row), contract(row), given[row]);
                }
            };
            py.detach(|| parallel::map(threads, results.chunks_mut(SHARE).enumerate(), fill));
            return Ok(results);
        };
        let (spots, times, steps) = (values(spots)?, values(times)?, (*steps).max(4));
        same_length(&[given.len(), spots.len(), times.len()])?;
        let key = |row: usize| [taus[row], rates[row], forwards[row], spots[row], times[row]];
        let mut first = 0;
        let mut rest = results.as_mut_slice();
        let runs = std::iter::from_fn(|| {
            let count =
                (first..given.len()).take(SHARE / 2).take_while(|&row| row == first || key(row) == key(first)).count();
            first += count;
            Some((first - count..first, rest.split_off_mut(..count)?)).filter(|_| count > 0)
        });
        let solve = |(rows, results): (std::ops::Range<usize>, &mut [R])| {
            let expiry = expiry(rows.start);
            let mut dividends = super::dividends_after(dividends, times[rows.start]);
            dividends.retain(|dividend| dividend.time <= expiry.tau);
            let carry = Carry { expiry, spot: spots[rows.start], dividends };
            let options: Vec<_> = rows.map(|row| (contract(row), given[row])).collect();
            results.copy_from_slice(&american(&EarlyExercise::new(&carry, steps, level), &carry, &options));
        };
        py.detach(|| parallel::map(threads, runs, solve));
        Ok(results)
    }
}

#[pyfunction]
pub fn option_prices<'py>(options: Options<'py>, vols: Floats<'py>) -> PyResult<Out<'py, f64>> {
    Ok(options.apply(&vols, black::price, EarlyExercise::prices)?.into_pyarray(vols.py()))
}

/// The vols, NaN where there is none, and the numbers of the reasons.
#[pyfunction]
pub fn implied_vols<'py>(options: Options<'py>, prices: Floats<'py>) -> PyResult<(Out<'py, f64>, Out<'py, u8>)> {
    let flatten = |vol: Result<f64, NoVol>| vol.map_or_else(|reason| (f64::NAN, reason as u8), |vol| (vol, 0));
    let results = options.apply(
        &prices,
        |expiry, contract, price| flatten(black::implied_vol(expiry, contract, price)),
        |exercise, carry, quotes| {
            exercise
                .implied_vols(carry, quotes)
                .into_iter()
                .map(|found| flatten(found.map(|found| found.vol)))
                .collect()
        },
    )?;
    let (vols, failures): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    Ok((vols.into_pyarray(prices.py()), failures.into_pyarray(prices.py())))
}
