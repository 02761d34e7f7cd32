//! Earlier days' smiles, which can be read at any strike.

use super::{Strikes, in_shares, rows_of};
use crate::pricing::STEEPEST_WING;
use crate::simd::{Level, math::exp};
use fearless_simd::{dispatch, prelude::*};
use std::ops::Range;

/// The quotes around a point that its line is fitted to.
const WINDOW: usize = 12;
/// The penalty on a line's slope, which keeps it tame between quotes much closer than the kernel's width.
const SLOPE_PENALTY: f32 = 1e-3;
/// The spread, as a share of the vol, at which a quote counts half.
const USUAL_SPREAD: f64 = 0.05;

/// Many smiles' log vols `y`, by the log `x` of strike over spot. Each smile's are in order of `x`.
pub struct Smiles {
    pub(super) starts: Vec<u32>,
    pub(super) x: Vec<f32>,
    pub(super) y: Vec<f32>,
    weights: Vec<f32>,
}

/// Points' places among a smile's quotes.
pub struct Place<T> {
    /// The first quote that is not below each, counted from the smile's first.
    above: T,
    /// The least and the greatest of those.
    span: Range<usize>,
    /// The point, or the nearer end of the quotes.
    pub inside: T,
    /// How far the point lies above the last quote, or if negative below the first.
    pub beyond: T,
    /// How far it lies from the nearest quote.
    pub gap: T,
    /// The log vols of the two quotes around it, the weight of the second, and the log vol on the line between them.
    between: [T; 2],
    share: T,
    pub quoted: T,
}

/// The straight lines through a smile's quotes around some points.
pub struct LocalLine<T> {
    pub place: Place<T>,
    /// The line's value, at the nearer end of the quotes if the point lies beyond them.
    pub smooth: T,
    pub slope: T,
    /// The sum of the kernel's weights.
    pub support: T,
    /// The like of `smooth`, for another value of each quote.
    pub other: T,
}

impl Smiles {
    /// `spreads` has each quote's vol at the ask less that at the bid.
    pub fn new(quotes: &Strikes, vols: &[f64], spreads: &[f64], threads: usize) -> Self {
        let column = |value: &(dyn Fn(usize, &mut [f32]) + Sync)| {
            let mut values = vec![0.0; vols.len()];
            in_shares(quotes.starts, (&mut values, 1), threads, |smiles, out| {
                let first = quotes.starts[smiles.start] as usize;
                for smile in smiles {
                    let rows = rows_of(quotes.starts, smile);
                    value(smile, &mut out[rows.start - first..rows.end - first]);
                }
            });
            values
        };
        let x = column(&|smile, out| {
            out.iter_mut().zip(quotes.moneyness(smile, rows_of(quotes.starts, smile))).for_each(|(out, x)| *out = x);
        });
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
        let (quoted, beyond) = dispatch!(Level::baseline(), simd => self.quoted(simd, smile, carry));
        let width = 0.5 * quoted.exp() * tau.sqrt();
        (self.smooth(smile, carry, width).exp(), beyond.abs() < width)
    }

    /// The smoothed log vol at one point.
    pub fn smooth(&self, smile: usize, at: f32, width: f32) -> f32 {
        dispatch!(Level::baseline(), simd => self.smooth_in_one_lane(simd, smile, at, width))
    }

    #[inline(always)]
    fn smooth_in_one_lane<S: Simd>(&self, simd: S, smile: usize, at: f32, width: f32) -> f32 {
        self.lines::<S>(&self.y, smile, S::f32s::splat(simd, at), width).smooth[0]
    }

    /// The log vol between the quotes around one point, and how far beyond the quotes that lies.
    #[inline(always)]
    fn quoted<S: Simd>(&self, simd: S, smile: usize, at: f32) -> (f32, f32) {
        let place = self.place::<S>(smile, S::f32s::splat(simd, at));
        (place.quoted[0], place.beyond[0])
    }

    /// Local linear regressions (Cleveland, 1979) of the log vols, and of another column. The kernel has heavy tails,
    /// so that a gap still gets a line.
    #[inline(always)]
    pub(super) fn lines<S: Simd>(&self, others: &[f32], smile: usize, at: S::f32s, width: f32) -> LocalLine<S::f32s> {
        let (place, rows) = (self.place::<S>(smile, at), rows_of(&self.starts, smile));
        let first = place.span.start.saturating_sub(WINDOW / 2);
        let read = rows.start + first..rows.end.min(rows.start + place.span.end + WINDOW / 2);
        let [x, y, weights, others] = [&self.x, &self.y, &self.weights, others].map(|all| &all[read.clone()]);
        let (scale, zero) = (width.recip(), S::f32s::splat(at.token(), 0.0));
        let (mut sums, mut from_middle) = ([zero; 7], place.above - (first as f32 + 0.5));
        // Each quote goes to every lane, and adds exactly nothing outside that lane's window.
        for row in 0..x.len() {
            let (distance, value) = ((-place.inside + x[row]) * scale, -place.quoted + y[row]);
            let spread = distance.mul_add(distance, 1.0);
            let weight = (zero + weights[row]) / (spread * spread * spread);
            let weight = from_middle.abs().simd_lt((WINDOW / 2) as f32).select(weight, zero);
            let moment = weight * distance;
            sums[0] += weight;
            sums[1] += moment;
            sums[2] = moment.mul_add(distance, sums[2]);
            sums[3] = weight.mul_add(value, sums[3]);
            sums[4] = moment.mul_add(value, sums[4]);
            sums[5] = weight.mul_add(others[row], sums[5]);
            sums[6] = moment.mul_add(others[row], sums[6]);
            from_middle -= 1.0;
        }
        let (support, per_weight) = (sums[0], sums[0].max(f32::MIN_POSITIVE).recip());
        for sum in &mut sums {
            *sum *= per_weight;
        }
        let [_, distance, square, value, product, other, other_product] = sums;
        let per_variance = ((square - distance * distance).max(0.0) + SLOPE_PENALTY).recip();
        let slope = (product - distance * value) * per_variance;
        LocalLine {
            smooth: place.quoted + value - slope * distance,
            slope: slope * scale,
            support,
            other: other - (other_product - distance * other) * per_variance * distance,
            place,
        }
    }

    #[inline(always)]
    pub(super) fn place<S: Simd>(&self, smile: usize, at: S::f32s) -> Place<S::f32s> {
        let ((x, y), zero) = (self.quotes(smile), S::f32s::splat(at.token(), 0.0));
        let inside = at.max_precise(x[0]).min(x[x.len() - 1]);
        let (least, most) = (inside.reduce_min(), inside.reduce_max());
        let first = x.partition_point(|&value| value < least);
        let (mut above, mut last, before) = (zero + first as f32, first, first.saturating_sub(1));
        let (mut low_x, mut low_y, mut high_x, mut high_y) =
            (zero + x[before], zero + y[before], zero + x[first], zero + y[first]);
        while x[last] < most {
            let is_past = inside.simd_gt(x[last]);
            last += 1;
            above = is_past.select(above + 1.0, above);
            (low_x, low_y) = (is_past.select(high_x, low_x), is_past.select(high_y, low_y));
            high_x = is_past.select(S::f32s::splat(at.token(), x[last]), high_x);
            high_y = is_past.select(S::f32s::splat(at.token(), y[last]), high_y);
        }
        let share = high_x.simd_gt(low_x).select((inside - low_x) / (high_x - low_x), zero + 1.0);
        let gap = (at - low_x).abs().min((at - high_x).abs());
        Place {
            above,
            span: first..last,
            inside,
            beyond: at - inside,
            gap,
            between: [low_y, high_y],
            share,
            quoted: low_y + share * (high_y - low_y),
        }
    }

    /// The squared vols on straight lines through the quotes. Beyond them they follow the outer fifth, if that rises.
    #[inline(always)]
    pub(super) fn on_lines<S: Simd>(&self, smile: usize, at: S::f32s, tau: f32) -> S::f32s {
        let ((x, y), place) = (self.quotes(smile), self.place::<S>(smile, at));
        let (last, squared) = (x.len() - 1, |row: usize| (2.0 * y[row]).exp());
        let reach = (x.len() / 5).max(1).min(last);
        let [falling, rising] = [(0, reach), (last, last - reach)].map(|(end, inner)| {
            let slope = (squared(end) - squared(inner)) / (x[end] - x[inner]).abs().max(f32::MIN_POSITIVE);
            slope.min(STEEPEST_WING as f32 / tau).max(0.0)
        });
        let (low, high) = (exp(place.between[0] * 2.0), exp(place.between[1] * 2.0));
        low + (high - low) * place.share + (place.beyond * rising).max(place.beyond * -falling)
    }

    /// A smile's `x` and `y`.
    pub(super) fn quotes(&self, smile: usize) -> (&[f32], &[f32]) {
        (&self.x[rows_of(&self.starts, smile)], &self.y[rows_of(&self.starts, smile)])
    }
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
        assert!((smiles.smooth(1, 0.05, 0.2) + 1.1).abs() < 1e-3);
        assert!((smiles.smooth(1, 0.5, 0.2) + 1.4).abs() < 2e-3);
        assert!((smiles.smooth(0, 0.0, 0.2) + 1.8).abs() < 1e-6);
    }

    fn check_lanes<S: Simd>(simd: S, smiles: &Smiles) {
        let at = S::f32s::from_fn(simd, |lane| 0.7 * (lane as f32 * 2.4).sin());
        let together = smiles.lines::<S>(&smiles.x, 0, at, 0.1);
        for lane in 0..S::f32s::LEN {
            let alone = smiles.lines::<S>(&smiles.x, 0, S::f32s::splat(simd, at[lane]), 0.1);
            let of =
                |line: &LocalLine<S::f32s>| [line.smooth, line.slope, line.other, line.place.gap].map(|all| all[lane]);
            assert_eq!(of(&together), of(&alone));
        }
    }

    #[test]
    fn a_point_reads_the_same_in_any_company() {
        let strikes: Vec<_> = (0..60).map(|row| (f64::from(row) / 60.0 - 0.5).exp()).collect();
        let vols: Vec<_> = strikes.iter().map(|strike| 0.3 + 0.1 * (40.0 * strike).sin()).collect();
        let smiles = Smiles::new(&Strikes { starts: &[0, 60], strikes: &strikes, spots: &[1.0] }, &vols, &vols, 1);
        for (_, level) in crate::simd::levels() {
            dispatch!(level, simd => check_lanes(simd, &smiles));
        }
    }
}
