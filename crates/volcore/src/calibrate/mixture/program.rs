//! The quadratic program over all expiries, solved by Clarabel.

use super::grid::{Grid, Row};
use crate::calibrate::Error;
use clarabel::algebra::CscMatrix;
use clarabel::solver::{DefaultSettings, DefaultSolver, IPSolver, NonnegativeConeT, SolverStatus};

/// An expiry pushed this many noises from its own smile, at the median, is in arbitrage with another.
const CONFLICT: f64 = 2.0;
const MOST_ROUNDS: usize = 8;

#[derive(Default)]
struct Triplets(Vec<usize>, Vec<usize>, Vec<f64>);

impl Triplets {
    fn push(&mut self, row: usize, column: usize, value: f64) {
        self.0.push(row);
        self.1.push(column);
        self.2.push(value);
    }

    fn matrix(self, rows: usize, columns: usize) -> CscMatrix {
        CscMatrix::new_from_triplets(rows, columns, self.0, self.1, self.2)
    }
}

/// The unknowns: each grid's inner time values, over their sizes so that all are near one.
struct Unknowns<'a> {
    grids: &'a [Grid],
    starts: Vec<usize>,
}

impl Unknowns<'_> {
    fn count(&self) -> usize {
        self.starts[self.grids.len()]
    }

    fn index(&self, expiry: usize, node: usize) -> Option<usize> {
        (0 < node && node + 1 < self.grids[expiry].nodes.len()).then(|| self.starts[expiry] + node - 1)
    }
}

/// Each grid's time values. Where the market's own expiries conflict, the rounds weigh the odd one down,
/// so that it does not drag the others along.
pub(super) fn solve(grids: &[Grid], blocks: Vec<Vec<Row>>, mut weights: Vec<f64>) -> Result<Vec<Vec<f64>>, Error> {
    let ends = grids.iter().scan(0, |end, grid| {
        *end += grid.nodes.len() - 2;
        Some(*end)
    });
    let unknowns = Unknowns { grids, starts: [0].into_iter().chain(ends).collect() };
    let (constraints, limits) = constraints(&unknowns);
    let mut values = vec![];
    for _ in 0..MOST_ROUNDS {
        let (quadratic, linear) = objective(&unknowns, &blocks, &weights);
        let settings = DefaultSettings {
            verbose: false,
            tol_gap_abs: 1e-1,
            tol_gap_rel: 1e-12,
            tol_feas: 1e-7,
            iterative_refinement_enable: false,
            ..DefaultSettings::default()
        };
        let cones = [NonnegativeConeT(limits.len())];
        let mut solver = DefaultSolver::new(&quadratic, &linear, &constraints, &limits, &cones, settings)
            .map_err(|_| Error::NoConvergence)?;
        solver.solve();
        let near_enough = [SolverStatus::Solved, SolverStatus::AlmostSolved, SolverStatus::InsufficientProgress];
        if !near_enough.contains(&solver.solution.status) || solver.solution.x.iter().any(|value| !value.is_finite()) {
            return Err(Error::NoConvergence);
        }
        let value = |expiry: usize, node: usize| {
            unknowns.index(expiry, node).map_or(0.0, |index| solver.solution.x[index] * grids[expiry].sizes[node])
        };
        values = (0..grids.len())
            .map(|expiry| (0..grids[expiry].nodes.len()).map(|node| value(expiry, node)).collect::<Vec<_>>())
            .collect();

        let reweighed: Vec<_> = blocks
            .iter()
            .zip(&values)
            .map(|(rows, values)| (CONFLICT / displacement(rows, values)).min(1.0).powi(2))
            .collect();
        if reweighed.iter().zip(&weights).all(|(new, old)| (new / old - 1.0_f64).abs() < 0.2) {
            break;
        }
        weights = reweighed;
    }
    Ok(values)
}

fn displacement(rows: &[Row], values: &[f64]) -> f64 {
    let fitted = |row: &Row| {
        row.constant + row.slopes.iter().zip(&values[row.first..]).map(|(slope, value)| slope * value).sum::<f64>()
    };
    crate::robust::median(rows.iter().map(|row| (fitted(row) - row.at_guide).abs()))
}

fn objective(unknowns: &Unknowns, blocks: &[Vec<Row>], weights: &[f64]) -> (CscMatrix, Vec<f64>) {
    let (mut quadratic, mut linear) = (Triplets::default(), vec![0.0; unknowns.count()]);
    for (expiry, (grid, rows)) in unknowns.grids.iter().zip(blocks).enumerate() {
        let (size, start) = (grid.nodes.len(), unknowns.starts[expiry]);
        let mut products = vec![0.0; size * size];
        for row in rows {
            let scaled: Vec<_> =
                row.slopes.iter().zip(&grid.sizes[row.first..]).map(|(slope, size)| slope * size).collect();
            for (node, slope) in (row.first..).zip(&scaled) {
                linear[start + node - 1] += weights[expiry] * slope * row.constant;
                (row.first..=node)
                    .zip(&scaled)
                    .for_each(|(other, with)| products[other * size + node] += weights[expiry] * slope * with);
            }
        }
        for (cell, &product) in products.iter().enumerate().filter(|(_, product)| **product != 0.0) {
            quadratic.push(start + cell / size - 1, start + cell % size - 1, product);
        }
    }
    (quadratic.matrix(unknowns.count(), unknowns.count()), linear)
}

/// `matrix * unknowns <= limits`: no negative probability, and no time value below the expiry before.
fn constraints(unknowns: &Unknowns) -> (CscMatrix, Vec<f64>) {
    let (mut matrix, mut limits) = (Triplets::default(), Vec::new());
    let mut at_most = |terms: &[(usize, usize, f64)], limit: f64| {
        let scaled = |&(expiry, node, weight): &(usize, usize, f64)| {
            Some((unknowns.index(expiry, node)?, weight * unknowns.grids[expiry].sizes[node]))
        };
        let largest = terms.iter().filter_map(scaled).fold(0.0, |largest, (_, weight)| weight.abs().max(largest));
        terms
            .iter()
            .filter_map(scaled)
            .for_each(|(column, weight)| matrix.push(limits.len(), column, weight / largest));
        limits.push(limit / largest);
    };
    for (expiry, grid) in unknowns.grids.iter().enumerate() {
        let (nodes, last) = (&grid.nodes, grid.nodes.len() - 1);
        for node in 1..last {
            let (left, right) = (1.0 / (nodes[node] - nodes[node - 1]), 1.0 / (nodes[node + 1] - nodes[node]));
            at_most(
                &[(expiry, node - 1, -left), (expiry, node, left + right), (expiry, node + 1, -right)],
                f64::from(nodes[node] == 1.0),
            );
            if let Some([(low, low_share), (high, high_share)]) =
                expiry.checked_sub(1).and_then(|before| unknowns.grids[before].around(nodes[node]))
            {
                at_most(&[(expiry, node, -1.0), (expiry - 1, low, low_share), (expiry - 1, high, high_share)], 0.0);
            }
        }
        at_most(&[(expiry, 1, -1.0)], 0.0);
        at_most(&[(expiry, last - 1, -1.0)], 0.0);
    }
    (matrix.matrix(limits.len(), unknowns.count()), limits)
}
