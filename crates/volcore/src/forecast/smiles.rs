//! Earlier days' smiles, which can be read at any strike.

use super::{Strikes, in_shares, rows_of};
use crate::pricing::STEEPEST_WING;

/// The quotes around a point that its line is fitted to.
const WINDOW: usize = 12;
const LANES: usize = 4;
/// The penalty on a line's slope, which keeps it tame between quotes much closer than the kernel's width.
const SLOPE_PENALTY: f32 = 1e-3;
/// The spread, as a share of the vol, at which a quote counts half.
const USUAL_SPREAD: f64 = 0.05;

/// Many smiles' log vols `y`, by the log `x` of strike over spot. Each smile's are in order of `x`.
pub struct Smiles {
    pub(super) starts: Vec<u32>,
    /// `x`, `y` and the weights, each with a window of padding at its end.
    pub(super) x: Vec<f32>,
    pub(super) y: Vec<f32>,
    weights: Vec<f32>,
}

/// The straight line through a smile's quotes around one point.
#[derive(Clone, Copy, Debug)]
pub struct LocalLine {
    /// The local line's value, at the nearer end of the quotes if the point lies beyond them.
    pub smooth: f32,
    pub slope: f32,
    /// The two quotes around the point, interpolated.
    pub quoted: f32,
    /// The sum of the kernel's weights.
    pub support: f32,
    /// How far the point lies above the last quote, or if negative below the first.
    pub beyond: f32,
    /// The like of `smooth`, for another value of each quote.
    pub other: f32,
}

/// A point's place among a smile's quotes.
struct Place {
    below: usize,
    above: usize,
    /// The weight of the quote above, in a straight line between the two.
    share: f32,
    /// The point, or the nearer end of the quotes.
    inside: f32,
}

impl Smiles {
    /// `spreads` has each quote's vol at the ask less that at the bid.
    pub fn new(quotes: &Strikes, vols: &[f64], spreads: &[f64], threads: usize) -> Self {
        let column = |value: &(dyn Fn(usize, &mut [f32]) + Sync)| {
            let mut values = padded(vols.len(), 0.0);
            in_shares(quotes.starts, (&mut values, 1), threads, |smiles, out| {
                let first = quotes.starts[smiles.start] as usize;
                for smile in smiles {
                    let rows = rows_of(quotes.starts, smile);
                    value(smile, &mut out[rows.start - first..rows.end - first]);
                }
            });
            values
        };
        let x = column(&|smile, out| out.iter_mut().zip(quotes.moneyness(smile)).for_each(|(out, (_, x))| *out = x));
        let y = column(&|smile, out| {
            out.iter_mut().zip(&vols[rows_of(quotes.starts, smile)]).for_each(|(out, &vol)| *out = (vol as f32).ln());
        });
        let weights = column(&|smile, out| {
            for (out, row) in out.iter_mut().zip(rows_of(quotes.starts, smile)) {
                let width = (spreads[row] / (vols[row] * USUAL_SPREAD)) as f32;
                *out = if width.is_finite() { 1.0 / (1.0 + width * width) } else { 0.5 };
            }
        });
        Self { starts: quotes.starts.to_vec(), x, y, weights }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The vol at the forward, whose log over the spot is `carry`, and whether there are quotes near it.
    pub fn at_the_money(&self, smile: usize, carry: f32, tau: f32) -> (f32, bool) {
        let width = 0.5 * self.read(smile, carry, 1.0).quoted.exp() * tau.sqrt();
        let line = self.read(smile, carry, width);
        (line.smooth.exp(), line.beyond.abs() < width)
    }

    /// The log vol at a point.
    pub fn read(&self, smile: usize, at: f32, width: f32) -> LocalLine {
        self.read_with(&self.y, smile, at, width)
    }

    /// A local linear regression (Cleveland, 1979) of the log vols, and of another padded column. Its kernel has heavy
    /// tails, so that a gap still gets a line.
    pub(super) fn read_with(&self, others: &[f32], smile: usize, at: f32, width: f32) -> LocalLine {
        let (rows, Place { below, above, share, inside }) = (rows_of(&self.starts, smile), self.place(smile, at));
        let first = above.saturating_sub(WINDOW / 2).max(rows.start);
        let count = (rows.end.min(above + WINDOW / 2) - first) as i32;
        let [x, y, weights, others] = [&self.x, &self.y, &self.weights, others].map(|all| &all[first..first + WINDOW]);
        let (scale, centre) = (width.recip(), self.y[above]);
        let mut sums = [[0.0; LANES]; 7];
        for start in (0..WINDOW).step_by(LANES) {
            for lane in 0..LANES {
                let (row, counts) = (start + lane, ((start + lane) as i32) < count);
                let (distance, value) = ((x[row] - inside) * scale, y[row] - centre);
                let spread = 1.0 + distance * distance;
                let (weight, other) = (weights[row] / (spread * spread * spread), others[row]);
                let (weight, other) = (if counts { weight } else { 0.0 }, if counts { other } else { 0.0 });
                let moment = weight * distance;
                sums[0][lane] += weight;
                sums[1][lane] += moment;
                sums[2][lane] += moment * distance;
                sums[3][lane] += weight * value;
                sums[4][lane] += moment * value;
                sums[5][lane] += weight * other;
                sums[6][lane] += moment * other;
            }
        }
        let sums = sums.map(|lanes| (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]));
        let per_weight = sums[0].max(f32::MIN_POSITIVE).recip();
        let [_, distance, square, value, product, other, other_product] = sums.map(|sum| sum * per_weight);
        let per_variance = ((square - distance * distance).max(0.0) + SLOPE_PENALTY).recip();
        let slope = (product - distance * value) * per_variance;
        LocalLine {
            smooth: centre + value - slope * distance,
            slope: slope * scale,
            quoted: self.y[below] + share * (centre - self.y[below]),
            support: sums[0],
            beyond: at - inside,
            other: other - (other_product - distance * other) * per_variance * distance,
        }
    }

    /// The squared vol on straight lines through the quotes. Beyond them it follows the outer fifth, if that rises.
    pub fn on_lines(&self, smile: usize, at: f32, tau: f32) -> f32 {
        let (rows, Place { below, above, share, inside }) = (rows_of(&self.starts, smile), self.place(smile, at));
        let squared = |row: usize| (2.0 * self.y[row]).exp();
        if at == inside {
            return (1.0 - share) * squared(below) + share * squared(above);
        }
        let reach = (rows.len() / 5).max(1).min(rows.len() - 1);
        let (end, inner) =
            if at > inside { (rows.end - 1, rows.end - 1 - reach) } else { (rows.start, rows.start + reach) };
        let slope = (squared(end) - squared(inner)) / (self.x[end] - self.x[inner]).abs().max(f32::MIN_POSITIVE);
        squared(end) + slope.min(STEEPEST_WING as f32 / tau).max(0.0) * (at - inside).abs()
    }

    fn place(&self, smile: usize, at: f32) -> Place {
        let rows = rows_of(&self.starts, smile);
        let x = &self.x[rows.clone()];
        let inside = at.max(x[0]).min(x[x.len() - 1]);
        let above = x.partition_point(|&value| value < inside).min(x.len() - 1);
        let below = above.saturating_sub(1);
        let share = if x[above] > x[below] { (inside - x[below]) / (x[above] - x[below]) } else { 1.0 };
        Place { below: rows.start + below, above: rows.start + above, share, inside }
    }
}

/// A column for so many quotes, with room for the last one's window.
pub(super) fn padded(quotes: usize, value: f32) -> Vec<f32> {
    vec![value; quotes + WINDOW]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_straight_smile_is_read_exactly_and_held_at_its_ends() {
        let x = [0.4, -0.3, -0.1, 0.0, 0.15, 0.2_f64];
        let (strikes, vols) = (x.map(f64::exp), x.map(|x| (-1.0 - 2.0 * x).exp()));
        let quotes = Strikes { starts: &[0, 1, 6], strikes: &strikes, spots: &[1.0; 2] };
        assert!(quotes.is_sound());
        let smiles = Smiles::new(&quotes, &vols, &[f64::NAN; 6], 1);
        let (within, past, alone) = (smiles.read(1, 0.05, 0.2), smiles.read(1, 0.5, 0.2), smiles.read(0, 0.0, 0.2));
        assert!((within.smooth + 1.1).abs() < 1e-3 && (within.quoted + 1.1).abs() < 1e-6);
        assert!((within.slope + 2.0).abs() < 0.02);
        assert!((past.smooth + 1.4).abs() < 2e-3 && (past.beyond - 0.3).abs() < 1e-6);
        assert!((alone.smooth + 1.8).abs() < 1e-6 && alone.slope == 0.0);
    }
}
