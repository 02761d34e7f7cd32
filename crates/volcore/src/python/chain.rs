use super::{Flags, Floats, Out, level, same_length, values};
use crate::chain::{self, Day, Filters, Settings, Slice};
use crate::pricing::{Carry, Schedule};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

/// Quotes in order of day, slice and strike. Read from the attributes of a Python object.
#[derive(FromPyObject)]
pub struct Chains<'py> {
    strikes: Floats<'py>,
    is_call: Flags<'py>,
    prices: Option<(Floats<'py>, Floats<'py>)>,
    vendor_vols: Option<Floats<'py>>,
    /// Quotes in each slice.
    slice_sizes: Vec<usize>,
    taus: Floats<'py>,
    rates: Floats<'py>,
    live: Flags<'py>,
    wanted: Flags<'py>,
    /// Slices in each day.
    day_sizes: Vec<usize>,
    spots: Floats<'py>,
    /// The days and the ex-dates, in years on one clock.
    day_times: Floats<'py>,
    dividends: Vec<(f64, f64)>,
}

#[derive(FromPyObject)]
pub struct Rules {
    american: bool,
    is_grid: bool,
    against_spot: bool,
    max_spread: f64,
    min_iv: f64,
    max_iv: f64,
}

#[derive(IntoPyObject)]
pub struct Solution<'py> {
    /// For each quote.
    kept: Out<'py, bool>,
    /// For each kept quote, the vols of its bid, mid and ask.
    bands: Out<'py, f64>,
    /// For each slice; `counts` has one for each verdict.
    forward: Out<'py, f64>,
    rate: Out<'py, f64>,
    source: Out<'py, u8>,
    counts: Out<'py, u32>,
    digest_as_read: Out<'py, u64>,
    digest: Out<'py, u64>,
    /// For each day: the spot that the forwards imply, and the dividends' times and amounts.
    carries: Vec<(f64, Vec<f64>, Vec<f64>)>,
}

fn days<'a>(chains: &'a Chains) -> PyResult<Vec<Day<'a>>> {
    let (strikes, is_call) = (values(&chains.strikes)?, values(&chains.is_call)?);
    let bids = chains.prices.as_ref().map(|(bids, _)| values(bids)).transpose()?;
    let asks = chains.prices.as_ref().map(|(_, asks)| values(asks)).transpose()?;
    let vols = chains.vendor_vols.as_ref().map(values).transpose()?;
    let (taus, rates, live, wanted) =
        (values(&chains.taus)?, values(&chains.rates)?, values(&chains.live)?, values(&chains.wanted)?);
    let (spots, times) = (values(&chains.spots)?, values(&chains.day_times)?);
    let [bid_count, ask_count, vol_count] = [bids, asks, vols].map(|column| column.unwrap_or(strikes).len());
    let priced_count = asks.or(vols).map_or(0, <[f64]>::len);
    same_length(&[
        chains.slice_sizes.iter().sum(),
        strikes.len(),
        is_call.len(),
        bid_count,
        ask_count,
        vol_count,
        priced_count,
    ])?;
    same_length(&[
        chains.day_sizes.iter().sum(),
        chains.slice_sizes.len(),
        taus.len(),
        rates.len(),
        live.len(),
        wanted.len(),
    ])?;
    same_length(&[chains.day_sizes.len(), spots.len(), times.len()])?;
    let mut end = 0;
    let mut slices = chains.slice_sizes.iter().enumerate().map(|(index, size)| {
        let rows = end..end + size;
        end = rows.end;
        let [bids, asks, vendor_vols] =
            [bids, asks, vols].map(|column| column.map_or(&[][..], |column| &column[rows.clone()]));
        let (strikes, is_call) = (&strikes[rows.clone()], &is_call[rows]);
        Slice {
            tau: taus[index],
            rate: rates[index],
            live: live[index],
            wanted: wanted[index],
            strikes,
            is_call,
            bids,
            asks,
            vendor_vols,
        }
    });
    let day = |(index, &size): (usize, &usize)| Day {
        spot: spots[index],
        slices: slices.by_ref().take(size).collect(),
        dividends: Schedule(&chains.dividends).within(times[index], f64::INFINITY),
    };
    Ok(chains.day_sizes.iter().enumerate().map(day).collect())
}

#[pyfunction]
pub fn solve_chains<'py>(
    py: Python<'py>,
    chains: Chains<'py>,
    rules: Rules,
    simd: &str,
    threads: usize,
) -> PyResult<Solution<'py>> {
    let Rules { american, is_grid, against_spot, max_spread, min_iv, max_iv } = rules;
    let filters = Filters { max_spread, min_vol: min_iv, max_vol: max_iv, against_spot };
    let settings = Settings { american, vols: chains.vendor_vols.is_none(), is_grid, filters, level: level(simd)? };
    let days = days(&chains)?;
    let solved = py.detach(|| chain::solve(&days, settings, threads));
    let carry = |carry: &Carry| {
        let (times, amounts) = carry.dividends.iter().map(|dividend| (dividend.time, dividend.amount)).unzip();
        (carry.spot, times, amounts)
    };
    let forwards = || solved.forwards.iter().flatten().map(Option::as_ref);
    let expiries = || forwards().map(|found| found.map(|found| found.carry.expiry));
    Ok(Solution {
        forward: PyArray1::from_iter(py, expiries().map(|expiry| expiry.map_or(f64::NAN, |expiry| expiry.forward))),
        rate: PyArray1::from_iter(py, expiries().map(|expiry| expiry.map_or(f64::NAN, |expiry| expiry.rate))),
        source: PyArray1::from_iter(py, forwards().map(|found| found.map_or(0, |found| found.source as u8))),
        carries: solved.longest_carries().map(|found| found.map(carry).unwrap_or_default()).collect(),
        kept: solved.kept.into_pyarray(py),
        bands: solved.bands.into_pyarray(py),
        counts: solved.counts.into_pyarray(py),
        digest_as_read: solved.digests_as_read.into_pyarray(py),
        digest: solved.digests_as_kept.into_pyarray(py),
    })
}

/// Whether each bid and ask pass the import's tests of prices.
#[pyfunction]
pub fn sound_prices<'py>(bids: Floats<'py>, asks: Floats, max_spread: f64) -> PyResult<Out<'py, bool>> {
    let quotes = values(&bids)?.iter().zip(values(&asks)?);
    Ok(PyArray1::from_iter(bids.py(), quotes.map(|(&bid, &ask)| chain::judge_prices(bid, ask, max_spread).is_ok())))
}
