//! Earlier days' smiles, read at the contracts whose inputs are being made.

/// Quotes on each side of a point that its line is fitted to.
const NEIGHBOURS: usize = 5;
/// The penalty on a line's slope, which keeps it tame between quotes much closer than the kernel's width.
const SLOPE_PENALTY: f64 = 1e-3;

/// Many smiles' quotes. Each smile's are in order of `x`.
pub struct Smiles<'a> {
    /// Where each smile's quotes start, and where the last one's end.
    pub starts: &'a [u32],
    pub x: &'a [f64],
    pub y: &'a [f64],
    pub weights: &'a [f64],
}

/// A smile at one point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// The local line's value, at the nearer end of the quotes if the point lies beyond them.
    pub smooth: f64,
    pub slope: f64,
    /// The two quotes around the point, interpolated.
    pub quoted: f64,
    /// The sum of the kernel's weights.
    pub support: f64,
    /// How far the point lies above the last quote, or if negative below the first.
    pub beyond: f64,
}

impl Smiles<'_> {
    /// Whether every smile has a quote, and the columns hold all of them.
    pub fn is_sound(&self) -> bool {
        let lengths = [self.x.len(), self.y.len(), self.weights.len()];
        self.starts.is_sorted_by(|start, end| start < end)
            && self.starts.last().is_some_and(|&end| lengths == [end as usize; 3])
    }

    /// A local linear regression (Cleveland, 1979) whose kernel has heavy tails, so that a gap still gets a line.
    pub fn read(&self, smile: usize, at: f64, width: f64) -> Reading {
        let rows = self.starts[smile] as usize..self.starts[smile + 1] as usize;
        let (x, y, weights) = (&self.x[rows.clone()], &self.y[rows.clone()], &self.weights[rows]);
        let inside = at.max(x[0]).min(x[x.len() - 1]);
        let above = x.partition_point(|&value| value < inside).min(x.len() - 1);
        let below = above.saturating_sub(1);
        let share = if x[above] > x[below] { (inside - x[below]) / (x[above] - x[below]) } else { 1.0 };

        let (mut total, mut first, mut second, mut sum, mut moment) = (0.0, 0.0, 0.0, 0.0, 0.0);
        let scale = width.recip();
        for row in above.saturating_sub(NEIGHBOURS)..x.len().min(above + NEIGHBOURS) {
            let distance = (x[row] - inside) * scale;
            let weight = weights[row] / (1.0 + distance * distance).powi(3);
            total += weight;
            first += weight * distance;
            second += weight * distance * distance;
            sum += weight * y[row];
            moment += weight * distance * y[row];
        }
        let slope = (total * moment - first * sum) / (total * (second + SLOPE_PENALTY * total) - first * first);
        Reading {
            smooth: (sum - slope * first) / total,
            slope: slope * scale,
            quoted: y[below] + share * (y[above] - y[below]),
            support: total,
            beyond: at - inside,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_straight_smile_is_read_exactly_and_held_at_its_ends() {
        let x = [9.0, -0.3, -0.1, 0.0, 0.15, 0.2];
        let y = x.map(|x| 1.0 - 2.0 * x);
        let smiles = Smiles { starts: &[0, 1, 6], x: &x, y: &y, weights: &[1.0; 6] };
        assert!(smiles.is_sound());
        let (within, past, alone) = (smiles.read(1, 0.05, 0.2), smiles.read(1, 0.5, 0.2), smiles.read(0, 0.0, 0.2));
        assert!((within.smooth - 0.9).abs() < 1e-3 && (within.quoted - 0.9).abs() < 1e-12);
        assert!((within.slope + 2.0).abs() < 0.02);
        assert!((past.smooth - 0.6).abs() < 2e-3 && (past.beyond - 0.3).abs() < 1e-12);
        assert_eq!((alone.smooth, alone.slope), (-17.0, 0.0));
    }
}
