use super::{Flags, Floats, Out, same_length, values};
use crate::chain::{self, Filters, JudgedSlice, Sifted, Verdict};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Judged quotes in order of slice. Read from the attributes of a Python object.
#[derive(FromPyObject)]
pub struct Quotes<'py> {
    strikes: Floats<'py>,
    is_call: Flags<'py>,
    spreads: Option<(Floats<'py>, Floats<'py>)>,
    vols: Floats<'py>,
    statuses: PyReadonlyArray1<'py, u8>,
    /// Quotes in each slice.
    slice_sizes: PyReadonlyArray1<'py, u32>,
    days: PyReadonlyArray1<'py, i32>,
    taus: Floats<'py>,
    spots: Floats<'py>,
    forwards: Floats<'py>,
}

#[derive(FromPyObject)]
pub struct Limits {
    min_days: i32,
    max_days: i32,
    max_spread: f64,
    min_iv: f64,
    max_iv: f64,
    against_spot: bool,
    is_grid: bool,
}

impl From<Limits> for Filters {
    fn from(limits: Limits) -> Self {
        let Limits { min_days, max_days, max_spread, min_iv: min_vol, max_iv: max_vol, against_spot, is_grid } = limits;
        Self { min_days, max_days, max_spread, min_vol, max_vol, against_spot, is_grid }
    }
}

/// The fields of `Sifted`, in order.
type Columns<'py> = (Out<'py, u8>, Out<'py, u32>, Out<'py, u32>, Out<'py, u64>);

#[pyfunction]
pub fn sift_quotes<'py>(
    py: Python<'py>,
    quotes: Quotes<'py>,
    wanted: Limits,
    widest: Limits,
    threads: usize,
) -> PyResult<Columns<'py>> {
    let (strikes, is_call) = (values(&quotes.strikes)?, values(&quotes.is_call)?);
    let (vols, statuses) = (values(&quotes.vols)?, values(&quotes.statuses)?);
    let bids = quotes.spreads.as_ref().map(|(bids, _)| values(bids)).transpose()?;
    let asks = quotes.spreads.as_ref().map(|(_, asks)| values(asks)).transpose()?;
    let (sizes, days, taus) = (values(&quotes.slice_sizes)?, values(&quotes.days)?, values(&quotes.taus)?);
    let (spots, forwards) = (values(&quotes.spots)?, values(&quotes.forwards)?);
    let [bid_count, ask_count] = [bids, asks].map(|column| column.unwrap_or(strikes).len());
    let total = sizes.iter().map(|&size| size as usize).sum();
    same_length(&[total, strikes.len(), is_call.len(), vols.len(), statuses.len(), bid_count, ask_count])?;
    same_length(&[sizes.len(), days.len(), taus.len(), spots.len(), forwards.len()])?;
    if usize::from(statuses.iter().copied().fold(0, u8::max)) >= Verdict::NAMES.len() {
        return Err(PyValueError::new_err("a status is unknown"));
    }

    let mut end = 0;
    let slice = |(index, &size): (usize, &u32)| {
        let rows = end..end + size as usize;
        end = rows.end;
        let [bids, asks] = [bids, asks].map(|column| column.map_or(&[][..], |column| &column[rows.clone()]));
        JudgedSlice {
            days: days[index],
            tau: taus[index],
            spot: spots[index],
            forward: forwards[index],
            strikes: &strikes[rows.clone()],
            is_call: &is_call[rows.clone()],
            bids,
            asks,
            vols: &vols[rows.clone()],
            statuses: &statuses[rows],
        }
    };
    let slices: Vec<_> = sizes.iter().enumerate().map(slice).collect();
    let Sifted { verdicts, counts, sound, digests } =
        py.detach(|| chain::sift(&slices, wanted.into(), widest.into(), threads));
    Ok((verdicts.into_pyarray(py), counts.into_pyarray(py), sound.into_pyarray(py), digests.into_pyarray(py)))
}
