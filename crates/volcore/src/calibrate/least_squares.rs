//! Levenberg-Marquardt, with bounds kept by a logistic change of variables.

use super::Error;
use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt, TerminationReason};
use nalgebra::{DMatrix, DVector, Dyn, Owned};

/// The lowest and the highest value of a parameter. Infinite ends leave it free.
pub(super) type Bounds = (f64, f64);

pub(super) struct Solution {
    pub parameters: Vec<f64>,
    pub squares: f64,
}

/// Minimises the sum of squares until a step gains less than `tolerance` of it. `evaluate` returns one
/// row for each residual: its value, and then its gradient.
pub(super) fn minimise(
    start: &[f64],
    bounds: &[Bounds],
    tolerance: f64,
    evaluate: impl Fn(&[f64]) -> Vec<f64>,
) -> Result<Solution, Error> {
    let to_free = |(&value, &(low, high)): (&f64, &Bounds)| {
        let share = ((value - low) / (high - low)).clamp(1e-6, 1.0 - 1e-6);
        if low.is_finite() { (share / (1.0 - share)).ln() } else { value }
    };
    let free = DVector::from_iterator(start.len(), start.iter().zip(bounds).map(to_free));
    let mut problem = Problem { bounds, evaluate, free: free.clone(), rows: vec![] };
    problem.set_params(&free);
    // Unscaled and short steps keep it from leaping to a bound, where the logistic is flat and it would stick.
    let solver = LevenbergMarquardt::new()
        .with_ftol(tolerance)
        .with_xtol(1e-9)
        .with_scale_diag(false)
        .with_stepbound(0.3)
        .with_patience(40);
    let (problem, report) = solver.minimize(problem);
    let usable =
        matches!(report.termination, TerminationReason::LostPatience | TerminationReason::NoImprovementPossible(_));
    if !((usable || report.termination.was_successful()) && report.objective_function.is_finite()) {
        return Err(Error::NoConvergence);
    }
    Ok(Solution {
        parameters: problem.bounded().map(|(value, _)| value).collect(),
        squares: 2.0 * report.objective_function,
    })
}

struct Problem<'a, F> {
    bounds: &'a [Bounds],
    evaluate: F,
    free: DVector<f64>,
    rows: Vec<f64>,
}

impl<F> Problem<'_, F> {
    /// Each parameter, and its slope in its free variable.
    fn bounded(&self) -> impl Iterator<Item = (f64, f64)> {
        self.free.iter().zip(self.bounds).map(|(&free, &(low, high))| {
            let share = 1.0 / (1.0 + (-free.clamp(-30.0, 30.0)).exp());
            if low.is_finite() {
                (low + (high - low) * share, (high - low) * share * (1.0 - share))
            } else {
                (free, 1.0)
            }
        })
    }

    /// The solver wants no fewer residuals than parameters, so zeros make up the number.
    fn cell(&self, row: usize, column: usize) -> f64 {
        self.rows.get(row * (self.free.len() + 1) + column).copied().unwrap_or(0.0)
    }

    fn height(&self) -> usize {
        (self.rows.len() / (self.free.len() + 1)).max(self.free.len())
    }
}

impl<F: Fn(&[f64]) -> Vec<f64>> LeastSquaresProblem<f64, Dyn, Dyn> for Problem<'_, F> {
    type ResidualStorage = Owned<f64, Dyn>;
    type JacobianStorage = Owned<f64, Dyn, Dyn>;
    type ParameterStorage = Owned<f64, Dyn>;

    fn set_params(&mut self, free: &DVector<f64>) {
        self.free.copy_from(free);
        self.rows = (self.evaluate)(&self.bounded().map(|(value, _)| value).collect::<Vec<_>>());
    }

    fn params(&self) -> DVector<f64> {
        self.free.clone()
    }

    /// A trial step that gives no number counts as a very bad one, and is taken back.
    fn residuals(&self) -> Option<DVector<f64>> {
        Some(DVector::from_fn(self.height(), |row, _| {
            Some(self.cell(row, 0)).filter(|value| value.is_finite()).unwrap_or(1e6)
        }))
    }

    fn jacobian(&self) -> Option<DMatrix<f64>> {
        let slopes: Vec<_> = self.bounded().map(|(_, slope)| slope).collect();
        Some(DMatrix::from_fn(self.height(), slopes.len(), |row, column| self.cell(row, column + 1) * slopes[column]))
    }
}
