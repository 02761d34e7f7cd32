//! Tables come as dicts of columns. An expiry's contracts are a run, given by `starts`, `strikes` and `spots`.

use super::{Floats, Out, level, same_length, values};
use crate::forecast::anchor::{self, BENDS, Baseline, Placed};
use crate::forecast::chains::{self, Chain, Day, Event, Expiry, LONGEST_GAP};
use crate::forecast::contracts::{self, LARGEST_INPUT, OWN_INPUTS, Term};
use crate::forecast::days::{LONGEST_MEMORY, Lookback};
use crate::forecast::inputs::{self, OwnInputs, PeerInputs};
use crate::forecast::smoothing::{self, Kernel, Point, Residual};
use crate::forecast::{Strikes, smiles, yesterday};
use fearless_simd::dispatch;
use numpy::{Element, IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::{exceptions::PyValueError, prelude::*};
use std::ops::Range;
use std::sync::Arc;

type Table<'py> = Bound<'py, PyAny>;
type Runs<'py> = (PyReadonlyArray1<'py, u32>, Floats<'py>, Floats<'py>);

fn require(holds: bool) -> PyResult<()> {
    holds.then_some(()).ok_or_else(|| PyValueError::new_err("the tables do not match"))
}

/// Some of a table's columns of one type, as rows.
fn rows<T: Element + Copy, const N: usize>(table: &Table, names: [&str; N]) -> PyResult<Vec<[T; N]>> {
    let column = |name: &&str| Ok(table.get_item(name)?.extract::<PyReadonlyArray1<T>>()?.as_array().to_vec());
    let columns = names.iter().map(column).collect::<PyResult<Vec<_>>>()?;
    same_length(&columns.iter().map(Vec::len).collect::<Vec<_>>())?;
    Ok((0..columns[0].len()).map(|row| std::array::from_fn(|column| columns[column][row])).collect())
}

/// A record for each of a table's rows, from its whole numbers and its others.
fn records<R, const W: usize, const F: usize>(
    table: &Table,
    (whole, others): ([&str; W], [&str; F]),
    record: impl Fn([i64; W], [f32; F]) -> R,
) -> PyResult<Vec<R>> {
    let (whole, others) = (rows::<i64, W>(table, whole)?, rows::<f64, F>(table, others)?);
    same_length(&[whole.len(), others.len()])?;
    Ok(whole.into_iter().zip(others).map(|(whole, others)| record(whole, others.map(|value| value as f32))).collect())
}

/// The ranges between two columns, which must lie below `most`.
fn ranges(table: &Table, names: [&str; 2], most: usize) -> PyResult<Vec<Range<usize>>> {
    let bounds = rows::<i64, 2>(table, names)?;
    require(bounds.iter().all(|&[start, end]| 0 <= start && start <= end && end <= most as i64))?;
    Ok(bounds.into_iter().map(|[start, end]| start as usize..end as usize).collect())
}

fn strikes<'a>((starts, strikes, spots): &'a Runs) -> PyResult<Strikes<'a>> {
    let strikes = Strikes { starts: values(starts)?, strikes: values(strikes)?, spots: values(spots)? };
    require(strikes.is_sound()).map(|()| strikes)
}

/// Days among so many chains, each with whether its peers may be read. A `previous` of -1 is none.
fn days(table: &Table, chains: usize) -> PyResult<Vec<(Day, bool)>> {
    let names = (["date", "close", "market", "previous", "with_peers"], ["elapsed", "log_return"]);
    let days = records(table, names, |[date, close, market, previous, with_peers], [elapsed, log_return]| {
        (Day { date, close, market, previous: previous.try_into().ok(), elapsed, log_return }, with_peers != 0)
    })?;
    require(days.iter().all(|(day, _)| day.previous.is_none_or(|chain| chain < chains))).map(|()| days)
}

fn terms(table: &Table, days: usize) -> PyResult<Vec<Term>> {
    let names = (["day", "end"], ["tau", "years"]);
    let terms = records(table, names, |[day, end], [tau, years]| Term { day: day as usize, end, tau, years })?;
    require(terms.iter().all(|term| term.day < days)).map(|()| terms)
}

#[pyclass(frozen)]
pub struct Smiles(Arc<smiles::Smiles>);

#[pymethods]
impl Smiles {
    #[new]
    fn new(py: Python, quotes: Runs, vols: Floats, spreads: Floats, threads: usize) -> PyResult<Self> {
        let (quotes, vols, spreads) = (strikes(&quotes)?, values(&vols)?, values(&spreads)?);
        same_length(&[quotes.strikes.len(), vols.len(), spreads.len()])?;
        Ok(Self(Arc::new(py.detach(|| smiles::Smiles::new(&quotes, vols, spreads, threads)))))
    }

    fn at_the_money<'py>(&self, py: Python<'py>, table: Table) -> PyResult<(Out<'py>, Out<'py, bool>)> {
        let rows = rows::<f64, 2>(&table, ["carry", "tau"])?;
        same_length(&[rows.len(), self.0.count()])?;
        let read = |(smile, [carry, tau]): (usize, [f64; 2])| self.0.at_the_money(smile, carry as f32, tau as f32);
        let found = rows.into_iter().enumerate().map(read).map(|(vol, is_sure)| (f64::from(vol), is_sure));
        let (vols, are_sure): (Vec<_>, Vec<_>) = py.detach(|| found.unzip());
        Ok((vols.into_pyarray(py), are_sure.into_pyarray(py)))
    }
}

/// The values of the bends at each wing, row by row.
#[pyfunction]
pub fn smile_bends<'py>(py: Python<'py>, wings: Floats, simd: &str) -> PyResult<Out<'py, f32>> {
    let (wings, level) = (values(&wings)?, level(simd)?);
    Ok(dispatch!(level, simd => anchor::bends_at(simd, wings)).into_flattened().into_pyarray(py))
}

/// The mean residual at each point, over the groups from its `first` up to its `end`.
#[pyfunction]
pub fn smooth_residuals<'py>(
    py: Python<'py>,
    residuals: Table,
    points: Table,
    widths: (f32, f32),
    prior_weight: f32,
    simd: &str,
) -> PyResult<Out<'py>> {
    let names = (["group"], ["wing", "term", "value", "weight"]);
    let residuals = records(&residuals, names, |[group], [wing, term, value, weight]| Residual {
        group,
        wing,
        term,
        value,
        weight,
    })?;
    let names = (["first", "end"], ["wing", "term"]);
    let points = records(&points, names, |[first, end], [wing, term]| Point { groups: first..end, wing, term })?;
    require(residuals.is_sorted_by_key(|residual| residual.group))?;
    let (kernel, level) = (Kernel::new(widths), level(simd)?);
    let means =
        py.detach(|| dispatch!(level, simd => smoothing::means(simd, &residuals, &points, &kernel, prior_weight)));
    Ok(means.into_pyarray(py))
}

/// Adds noise with these standard deviations to the last columns.
#[pyfunction]
pub fn blur_inputs(py: Python, mut rows: PyReadwriteArray2<f32>, deviations: Vec<f32>, seed: u64) -> PyResult<()> {
    let width = rows.shape()[1];
    require(rows.is_c_contiguous() && deviations.len().max(1) <= width)?;
    let rows = rows.as_slice_mut()?;
    py.detach(|| inputs::blur(rows, width, &deviations, seed));
    Ok(())
}

#[pyclass(frozen)]
pub struct Residuals(anchor::Residuals);

#[pyclass(frozen)]
pub struct Baselines(Vec<Baseline>);

#[pymethods]
impl Baselines {
    #[classattr]
    const PLACED: &[&str] = Placed::NAMES;

    #[new]
    fn new(table: Table, coefficients: PyReadonlyArray2<f64>, wings: (f32, f32)) -> PyResult<Self> {
        let rows = rows::<f64, 2>(&table, ["deviation", "term"])?;
        same_length(&[coefficients.len(), rows.len() * BENDS])?;
        let baseline = |([deviation, term], own): ([f64; 2], &[f64])| {
            let coefficients = std::array::from_fn(|bend| own[bend] as f32);
            Baseline { deviation: deviation as f32, term: term as f32, coefficients, wings }
        };
        Ok(Self(rows.into_iter().zip(values(&coefficients)?.chunks(BENDS)).map(baseline).collect()))
    }

    /// The residuals of the smiles from each day's `first` up to its `end`, which these are the baselines of.
    fn residuals(&self, py: Python, smiles: &Smiles, days: Table, simd: &str, threads: usize) -> PyResult<Residuals> {
        let (days, level) = (ranges(&days, ["first", "end"], smiles.0.count())?, level(simd)?);
        same_length(&[days.iter().map(Range::len).sum(), self.0.len()])?;
        Ok(Residuals(py.detach(|| anchor::Residuals::new(smiles.0.clone(), days, &self.0, level, threads))))
    }

    /// `PLACED`, row by row. In `history`, each expiry reads the days from its `first` up to its `end`.
    fn place<'py>(
        &self,
        py: Python<'py>,
        contracts: (Runs, Floats, f64),
        history: Option<(PyRef<Residuals>, Table)>,
        simd: &str,
        threads: usize,
    ) -> PyResult<Out<'py, f32>> {
        let (contracts, taus, cent) = contracts;
        let (strikes, taus, level) = (&strikes(&contracts)?, values(&taus)?, level(simd)?);
        let days = history.as_ref().map(|(all, days)| ranges(days, ["first", "end"], all.0.days())).transpose()?;
        same_length(&[self.0.len(), taus.len(), strikes.spots.len(), days.as_ref().map_or(taus.len(), Vec::len)])?;
        let history = history.as_ref().map(|(residuals, _)| &residuals.0).zip(days.as_deref());
        let request = anchor::Request { strikes, baselines: &self.0, taus, history, cent };
        let mut placed = vec![[0.0; _]; strikes.strikes.len()];
        py.detach(|| anchor::place(&request, &mut placed, level, threads));
        Ok(placed.into_flattened().into_pyarray(py))
    }
}

#[pyclass(frozen)]
pub struct Chains(chains::Chains);

#[pymethods]
impl Chains {
    #[classattr]
    const LONGEST_GAP: i64 = LONGEST_GAP;
    #[classattr]
    const LONGEST_MEMORY: i64 = LONGEST_MEMORY;
    #[classattr]
    const LARGEST_INPUT: f32 = LARGEST_INPUT;
    #[classattr]
    const DAY_INPUTS: [&[&str]; 2] = [OwnInputs::NAMES, PeerInputs::NAMES];
    #[classattr]
    const CONTRACT_INPUTS: [&[&str]; 5] = contracts::NAMES;

    #[new]
    fn new(py: Python, smiles: &Smiles, chains: Table, expiries: Table, events: Table, session: f32) -> PyResult<Self> {
        let names = (["smile", "end", "is_sure"], ["tau", "years", "carry", "atm"]);
        let expiries = records(&expiries, names, |[smile, end, is_sure], [tau, years, carry, atm]| Expiry {
            smile: smile as usize,
            end,
            tau,
            years,
            carry,
            atm,
            is_sure: is_sure != 0,
        })?;
        let names = (["is_own", "after", "by"], ["variance", "years_to_after", "years_to_by"]);
        let events = records(&events, names, |[is_own, after, by], [variance, years_to_after, years_to_by]| Event {
            is_own: is_own != 0,
            variance,
            after,
            by,
            years_to_after,
            years_to_by,
        })?;
        let listed = ranges(&chains, ["first_expiry", "end_expiry"], expiries.len())?;
        let priced = ranges(&chains, ["first_event", "end_event"], events.len())?;
        let chains: Vec<_> = (days(&chains, listed.len())?.into_iter().zip(listed).zip(priced))
            .map(|(((day, _), expiries), events)| Chain { day, expiries, events })
            .collect();
        let is_sound = |(at, chain): (usize, &Chain)| !chain.expiries.is_empty() && chain.day.previous < Some(at);
        require(chains.iter().enumerate().all(is_sound) && expiries.iter().all(|one| one.smile < smiles.0.count()))?;
        Ok(Self(py.detach(|| chains::Chains::new(smiles.0.clone(), chains, expiries, events, session))))
    }

    /// `DAY_INPUTS`, row by row.
    fn day_inputs<'py>(&self, py: Python<'py>, table: Table) -> PyResult<Out<'py, f32>> {
        let inputs = days(&table, self.0.count())?.into_iter().flat_map(|(day, with_peers)| {
            let lookback = Lookback::new(&self.0, day, with_peers);
            lookback.own_inputs().values().into_iter().chain(lookback.peer_inputs().values())
        });
        Ok(py.detach(|| inputs.collect::<Vec<_>>()).into_pyarray(py))
    }

    /// Fills `out` with the `wanted` inputs, and returns each contract's rolled vol and its peers' change, row by row.
    fn encode<'py>(
        &self,
        py: Python<'py>,
        contracts: (Table, Table, Runs, f64),
        anchor: Option<(PyReadonlyArray2<f32>, PyRef<Residuals>)>,
        choice: (PyReadonlyArray2<f32>, Vec<usize>),
        mut out: PyReadwriteArray2<f32>,
        machine: (String, usize),
    ) -> PyResult<Out<'py, f32>> {
        let (level, threads) = (level(&machine.0)?, machine.1);
        let ((day_table, term_table, contracts, cent), (shared, wanted)) = (contracts, choice);
        let (days, strikes) = (&days(&day_table, self.0.count())?, &strikes(&contracts)?);
        let (terms, count) = (&terms(&term_table, days.len())?, strikes.strikes.len());
        same_length(&[terms.len(), strikes.spots.len(), shared.shape()[0]])?;
        require(!wanted.is_empty() && wanted.iter().all(|&input| input < OWN_INPUTS + shared.shape()[1]))?;
        require(out.is_c_contiguous() && out.shape() == [count, wanted.len()])?;
        let anchor = match &anchor {
            Some((placed, residuals)) => {
                require(placed.shape() == [count, Placed::NAMES.len()])?;
                require(Arc::ptr_eq(&residuals.0.smiles, &self.0.smiles))?;
                Some((values(placed)?.as_chunks().0, &residuals.0))
            }
            None => None,
        };
        let request =
            contracts::Request { days, terms, strikes, anchor, shared: values(&shared)?, wanted: &wanted, cent };
        let out = out.as_slice_mut()?;
        Ok(py.detach(|| contracts::encode(&self.0, &request, out, level, threads)).into_flattened().into_pyarray(py))
    }

    /// Each contract's vol on the day before, at the same strike over spot and term.
    fn yesterday<'py>(
        &self,
        py: Python<'py>,
        day_table: Table,
        term_table: Table,
        contracts: Runs,
        simd: &str,
    ) -> PyResult<Out<'py>> {
        let (days, strikes) = (days(&day_table, self.0.count())?, strikes(&contracts)?);
        let terms = terms(&term_table, days.len())?;
        same_length(&[terms.len(), strikes.spots.len()])?;
        let level = level(simd)?;
        let vols = py.detach(|| dispatch!(level, simd => yesterday::vols(simd, &self.0, &days, &terms, &strikes)));
        Ok(vols.into_pyarray(py))
    }

    /// For each expiry, the variance of the dated events in its term, less that in the same term on the day before.
    fn event_changes<'py>(&self, py: Python<'py>, day_table: Table, term_table: Table) -> PyResult<Out<'py>> {
        let days = days(&day_table, self.0.count())?;
        let change = |term: Term| f64::from(self.0.event_change(&days[term.day].0, term.end - days[term.day].0.close));
        Ok(terms(&term_table, days.len())?.into_iter().map(change).collect::<Vec<_>>().into_pyarray(py))
    }
}
