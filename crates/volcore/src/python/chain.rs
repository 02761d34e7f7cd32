use super::{level, same_length, values};
use crate::chain::{self, Day, Settings, Slice};
use crate::parallel;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

type Floats<'py> = PyReadonlyArray1<'py, f64>;
type Out<'py, T> = Bound<'py, PyArray1<T>>;

/// Quotes in order of day, slice and strike. Read from the attributes of a Python object.
#[derive(FromPyObject)]
pub struct Chains<'py> {
    strikes: Floats<'py>,
    is_call: PyReadonlyArray1<'py, bool>,
    bids: Floats<'py>,
    asks: Floats<'py>,
    wanted: PyReadonlyArray1<'py, bool>,
    /// Quotes in each slice.
    slice_sizes: Vec<usize>,
    taus: Floats<'py>,
    rates: Floats<'py>,
    /// Slices in each day.
    day_sizes: Vec<usize>,
    spots: Floats<'py>,
    /// The days and the ex-dates, in years on one clock.
    day_times: Floats<'py>,
    dividends: Vec<(f64, f64)>,
}

#[derive(IntoPyObject)]
pub struct Solution<'py> {
    forward: Out<'py, f64>,
    rate: Out<'py, f64>,
    source: Out<'py, u8>,
    /// For each day: the spot that the forwards imply, and the dividends' times and amounts.
    carries: Vec<(f64, Vec<f64>, Vec<f64>)>,
    iv_bid: Out<'py, f64>,
    iv: Out<'py, f64>,
    iv_ask: Out<'py, f64>,
    failure: Out<'py, u8>,
}

fn days<'a>(chains: &'a Chains) -> PyResult<Vec<Day<'a>>> {
    let (strikes, bids, asks) = (values(&chains.strikes)?, values(&chains.bids)?, values(&chains.asks)?);
    let (is_call, wanted) = (values(&chains.is_call)?, values(&chains.wanted)?);
    let (taus, rates, spots, times) =
        (values(&chains.taus)?, values(&chains.rates)?, values(&chains.spots)?, values(&chains.day_times)?);
    same_length(&[
        chains.slice_sizes.iter().sum(),
        strikes.len(),
        bids.len(),
        asks.len(),
        is_call.len(),
        wanted.len(),
    ])?;
    same_length(&[chains.day_sizes.iter().sum(), chains.slice_sizes.len(), taus.len(), rates.len()])?;
    same_length(&[chains.day_sizes.len(), spots.len(), times.len()])?;
    let mut end = 0;
    let mut slices = chains.slice_sizes.iter().enumerate().map(|(index, size)| {
        let rows = end..end + size;
        end = rows.end;
        let [strikes, bids, asks] = [strikes, bids, asks].map(|column| &column[rows.clone()]);
        Slice {
            tau: taus[index],
            rate: rates[index],
            strikes,
            bids,
            asks,
            is_call: &is_call[rows.clone()],
            wanted: &wanted[rows],
        }
    });
    let day = |(index, &size): (usize, &usize)| Day {
        spot: spots[index],
        slices: slices.by_ref().take(size).collect(),
        dividends: super::dividends_after(&chains.dividends, times[index]),
    };
    Ok(chains.day_sizes.iter().enumerate().map(day).collect())
}

#[pyfunction]
pub fn solve_chains<'py>(
    py: Python<'py>,
    chains: Chains<'py>,
    american: bool,
    vols: bool,
    out_of_the_money_only: bool,
    simd: &str,
    threads: usize,
) -> PyResult<Solution<'py>> {
    let (days, settings) = (days(&chains)?, Settings { american, vols, out_of_the_money_only, level: level(simd)? });
    let count = if vols { chains.slice_sizes.iter().sum() } else { 0 };
    let (mut bands, mut failure) = ([(); 3].map(|()| vec![f64::NAN; count]), vec![0; count]);
    let by_day = py.detach(|| {
        let by_day = parallel::map(threads, days.iter(), |day| chain::forwards(day, settings));
        if vols {
            let slices: Vec<_> = days.iter().flat_map(|day| &day.slices).zip(by_day.iter().flatten()).collect();
            let solved =
                parallel::map(threads, slices.iter(), |(slice, forward)| chain::vols(slice, &forward.carry, settings));
            let mut first = 0;
            for ((slice, _), solved) in slices.iter().zip(solved) {
                for (index, band) in solved {
                    match band {
                        Ok(band) => (0..3).for_each(|side| bands[side][first + index] = band[side]),
                        Err(reason) => failure[first + index] = reason as u8,
                    }
                }
                first += slice.strikes.len();
            }
        }
        by_day
    });
    let longest = |forwards: &Vec<chain::Forward>| {
        let carry = &forwards.iter().max_by(|a, b| a.carry.expiry.tau.total_cmp(&b.carry.expiry.tau))?.carry;
        let (times, amounts) = carry.dividends.iter().map(|dividend| (dividend.time, dividend.amount)).unzip();
        Some((carry.spot, times, amounts))
    };
    let [iv_bid, iv, iv_ask] = bands.map(|column| column.into_pyarray(py));
    let forwards = || by_day.iter().flatten();
    Ok(Solution {
        forward: PyArray1::from_iter(py, forwards().map(|forward| forward.carry.expiry.forward)),
        rate: PyArray1::from_iter(py, forwards().map(|forward| forward.carry.expiry.rate)),
        source: PyArray1::from_iter(py, forwards().map(|forward| forward.source as u8)),
        carries: by_day.iter().map(|forwards| longest(forwards).unwrap_or_default()).collect(),
        iv_bid,
        iv,
        iv_ask,
        failure: failure.into_pyarray(py),
    })
}
