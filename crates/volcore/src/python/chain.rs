use super::{Flags, Floats, Out, level, same_length, values};
use crate::chain::{self, Day, Estimate, Forward, Settings, Sighting, Slice};
use crate::pricing::{Dividend, Schedule};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use std::collections::HashMap;

/// Quotes in order of chain, slice and strike. Read from the attributes of a Python object.
#[derive(FromPyObject)]
pub struct Chains<'py> {
    strikes: Floats<'py>,
    is_call: Flags<'py>,
    prices: Option<(Floats<'py>, Floats<'py>)>,
    vendor_vols: Option<Floats<'py>>,
    is_grid: bool,
    /// Quotes in each slice.
    slice_sizes: PyReadonlyArray1<'py, u32>,
    taus: Floats<'py>,
    rates: Floats<'py>,
    stated_forwards: Floats<'py>,
    live: Flags<'py>,
    european: Flags<'py>,
    /// Slices in each chain.
    chain_sizes: PyReadonlyArray1<'py, u32>,
    spots: Floats<'py>,
    american: Flags<'py>,
    on_futures: Flags<'py>,
    /// The chains' dates and the ex-dates, in years on one clock.
    times: Floats<'py>,
    /// For each chain, the number of its underlying.
    underlyings: PyReadonlyArray1<'py, u32>,
    /// The dividends that are given for some of the underlyings.
    schedules: HashMap<u32, Vec<(f64, f64)>>,
    /// Dividends that earlier days showed: the underlying, the day, the years from it to the ex-date, and the amount.
    sightings: Vec<(u32, f64, f64, f64)>,
}

#[derive(IntoPyObject)]
pub struct Solution<'py> {
    /// For each quote.
    status: Out<'py, u8>,
    iv: Out<'py>,
    iv_bid: Out<'py, f32>,
    iv_ask: Out<'py, f32>,
    /// For each slice. The forward is NaN where there is none.
    forward: Out<'py>,
    forward_error: Out<'py>,
    rate: Out<'py>,
    source: Out<'py, u8>,
    digest_as_read: Out<'py, u64>,
    /// For each dividend, in order of chain and time.
    dividend_chain: Out<'py, u32>,
    dividend_times: Out<'py>,
    dividend_amounts: Out<'py>,
    /// For each chain, the spot that the forwards imply.
    implied_spot: Out<'py>,
    /// For each chain, as in `Estimate`.
    spot_error: Out<'py>,
    borrow: Out<'py>,
    borrow_error: Out<'py>,
    rate_error: Out<'py>,
    rate_effect: Out<'py>,
    refutes_dividends: Out<'py, bool>,
    found_dividend_time: Out<'py>,
    found_dividend_amount: Out<'py>,
    shows_dividend: Out<'py, bool>,
}

fn days<'a>(chains: &'a Chains) -> PyResult<Vec<Day<'a>>> {
    let (strikes, is_call) = (values(&chains.strikes)?, values(&chains.is_call)?);
    let bids = chains.prices.as_ref().map(|(bids, _)| values(bids)).transpose()?;
    let asks = chains.prices.as_ref().map(|(_, asks)| values(asks)).transpose()?;
    let vols = chains.vendor_vols.as_ref().map(values).transpose()?;
    let (slice_sizes, chain_sizes) = (values(&chains.slice_sizes)?, values(&chains.chain_sizes)?);
    let (taus, rates) = (values(&chains.taus)?, values(&chains.rates)?);
    let (stated, live) = (values(&chains.stated_forwards)?, values(&chains.live)?);
    let (spots, times, numbers) = (values(&chains.spots)?, values(&chains.times)?, values(&chains.underlyings)?);
    let (american, on_futures) = (values(&chains.american)?, values(&chains.on_futures)?);
    let european = values(&chains.european)?;
    let total = |sizes: &[u32]| sizes.iter().map(|&size| size as usize).sum();
    let [bid_count, ask_count, vol_count] = [bids, asks, vols].map(|column| column.unwrap_or(strikes).len());
    let priced = asks.or(vols).map_or(0, <[f64]>::len);
    same_length(&[total(slice_sizes), strikes.len(), is_call.len(), bid_count, ask_count, vol_count, priced])?;
    same_length(&[
        total(chain_sizes),
        slice_sizes.len(),
        taus.len(),
        rates.len(),
        stated.len(),
        live.len(),
        european.len(),
    ])?;
    same_length(&[chain_sizes.len(), spots.len(), times.len(), numbers.len(), american.len(), on_futures.len()])?;

    let mut end = 0;
    let mut slices = slice_sizes.iter().enumerate().map(|(index, &size)| {
        let rows = end..end + size as usize;
        end = rows.end;
        let [bids, asks, vendor_vols] =
            [bids, asks, vols].map(|column| column.map_or(&[][..], |column| &column[rows.clone()]));
        let (strikes, is_call) = (&strikes[rows.clone()], &is_call[rows]);
        let (tau, rate, stated_forward, live) = (taus[index], rates[index], stated[index], live[index]);
        Slice { tau, rate, stated_forward, live, european: european[index], strikes, is_call, bids, asks, vendor_vols }
    });
    let day = |(index, &size): (usize, &u32)| Day {
        underlying: numbers[index],
        time: times[index],
        spot: spots[index],
        american: american[index],
        on_futures: on_futures[index],
        slices: slices.by_ref().take(size as usize).collect(),
        dividends: Schedule(chains.schedules.get(&numbers[index]).map_or(&[], Vec::as_slice))
            .within(times[index], f64::INFINITY),
    };
    Ok(chain_sizes.iter().enumerate().map(day).collect())
}

#[pyfunction]
pub fn solve_chains<'py>(py: Python<'py>, chains: Chains<'py>, simd: &str, threads: usize) -> PyResult<Solution<'py>> {
    let settings = Settings { vols: chains.vendor_vols.is_none(), is_grid: chains.is_grid, level: level(simd)? };
    let days = days(&chains)?;
    let sighting =
        |&(underlying, seen, time, amount)| Sighting { underlying, seen, dividend: Dividend { time, amount } };
    let earlier = chains.sightings.iter().map(sighting).collect();
    let solved = py.detach(|| chain::solve(&days, earlier, settings, threads));
    let forwards = || solved.estimates.iter().flat_map(|day| &day.forwards).map(Option::as_ref);
    let column =
        |value: fn(&Forward) -> f64| PyArray1::from_iter(py, forwards().map(|one| one.map_or(f64::NAN, value)));
    let carries: Vec<_> = solved.longest_carries().collect();
    let paid = (0..).zip(&carries).filter_map(|(chain, carry)| Some((chain, &carry.as_ref()?.dividends)));
    let paid: Vec<_> = paid.flat_map(|(chain, paid)| paid.iter().map(move |&dividend| (chain, dividend))).collect();
    let by_chain = |value: fn(&Estimate) -> f64| PyArray1::from_iter(py, solved.estimates.iter().map(value));
    Ok(Solution {
        found_dividend_time: by_chain(|found| found.found_dividend.map_or(f64::NAN, |dividend| dividend.time)),
        found_dividend_amount: by_chain(|found| found.found_dividend.map_or(f64::NAN, |dividend| dividend.amount)),
        shows_dividend: PyArray1::from_iter(py, solved.estimates.iter().map(|found| found.shows_dividend)),
        spot_error: by_chain(|found| found.spot_error),
        borrow: by_chain(|found| found.borrow),
        borrow_error: by_chain(|found| found.borrow_error),
        rate_error: by_chain(|found| found.rate_error),
        rate_effect: by_chain(|found| found.rate_effect),
        refutes_dividends: PyArray1::from_iter(py, solved.estimates.iter().map(|found| found.refutes_dividends)),
        forward: column(|found| found.carry.expiry.forward),
        forward_error: column(|found| found.error),
        rate: column(|found| found.carry.expiry.rate),
        source: PyArray1::from_iter(py, forwards().map(|found| found.map_or(0, |found| found.source as u8))),
        implied_spot: PyArray1::from_iter(py, carries.iter().map(|carry| carry.map_or(f64::NAN, |carry| carry.spot))),
        dividend_chain: PyArray1::from_iter(py, paid.iter().map(|&(chain, _)| chain)),
        dividend_times: PyArray1::from_iter(py, paid.iter().map(|(_, dividend)| dividend.time)),
        dividend_amounts: PyArray1::from_iter(py, paid.iter().map(|(_, dividend)| dividend.amount)),
        status: solved.statuses.into_pyarray(py),
        iv: solved.mid_vols.into_pyarray(py),
        iv_bid: solved.bid_vols.into_pyarray(py),
        iv_ask: solved.ask_vols.into_pyarray(py),
        digest_as_read: solved.digests_as_read.into_pyarray(py),
    })
}
