//! The quadratic program over a run of neighbouring expiries.
//!
//! Bids, asks and the conditions of no arbitrage are all squares that count on one side only, the conditions with a
//! very large weight. Newton's method then ends in a few steps, each a banded solve with the sides that the last one
//! broke (the primal-dual active set method of Hintermueller, Ito and Kunisch, 2002).

use super::slice::{Normal, Slice};
use crate::calibrate::Error;
use crate::calibrate::envelope::Envelope;

/// A condition's weight over that of the best known of its unknowns, and at most over that of the least known.
const STIFFNESS: (f64, f64) = (300.0, 1e4);
/// If broken conditions then still add more than this to the objective, their weights are raised once by this factor.
const MOST_STRAIN: f64 = 0.05;
const STIFFENING: f64 = 30.0;
/// The search ends when the terms that a step wrongly counted or left out come to less than this.
const TOLERANCE: f64 = 1.0;
const MOST_STEPS: usize = 16;

/// `constant + sum(slopes * values[unknowns]) >= 0`, with the unknowns in increasing order.
struct Condition {
    unknowns: [usize; 3],
    slopes: [f64; 3],
    constant: f64,
    weight: f64,
}

impl Condition {
    fn slack(&self, values: &[f64]) -> f64 {
        self.constant + (0..3).map(|term| self.slopes[term] * values[self.unknowns[term]]).sum::<f64>()
    }

    fn add_to(&self, normal: &mut Normal) {
        for (term, &row) in self.unknowns.iter().enumerate() {
            let scaled = self.weight * self.slopes[term];
            normal.right[row] -= scaled * self.constant;
            (0..=term).for_each(|other| normal.matrix.add(row, self.unknowns[other], scaled * self.slopes[other]));
        }
    }
}

/// Sets the slices' values, starting from those that they have.
pub(super) fn solve(slices: &mut [Slice]) -> Result<(), Error> {
    let mut program = Program::new(slices);
    let mut is_stiffened = false;
    let mut values: Vec<_> = slices.iter().flat_map(|slice| slice.values.iter().copied()).collect();
    let mut slacks = if values.is_empty() { vec![0.0; program.weights.len()] } else { program.slacks(&values) };
    for step in 0..MOST_STEPS {
        let Normal { matrix, right } = program.normal(&slacks);
        let factors = matrix.factor().ok_or(Error::NoConvergence)?;
        let next = factors.solve(right);
        let next_slacks = program.slacks(&next);
        let crossed = || {
            slacks
                .iter()
                .zip(&next_slacks)
                .zip(&program.weights)
                .filter(|((from, to), _)| (**from < 0.0) != (**to < 0.0))
        };
        let error: f64 = crossed().map(|((_, to), weight)| weight * to * to).sum();
        if error < TOLERANCE {
            (values, slacks) = (next, next_slacks);
            if is_stiffened || program.strain(&slacks) < MOST_STRAIN {
                break;
            }
            program.stiffen();
            is_stiffened = true;
            continue;
        }
        if step == 0 {
            (values, slacks) = (next, next_slacks);
            continue;
        }
        let change: Vec<_> = next.iter().zip(&values).map(|(to, from)| to - from).collect();
        let length = best_length(factors.square(&change), crossed().map(|((&from, &to), &weight)| (from, to, weight)));
        values.iter_mut().zip(change).for_each(|(value, change)| *value += length * change);
        slacks.iter_mut().zip(next_slacks).for_each(|(slack, next)| *slack += length * (next - *slack));
    }
    if !values.iter().all(|value| value.is_finite()) {
        return Err(Error::NoConvergence);
    }
    let offsets = program.offsets;
    for (slice, ends) in slices.iter_mut().zip(offsets.windows(2)) {
        slice.values = values[ends[0]..ends[1]].to_vec();
    }
    Ok(())
}

/// The share of a step, up to all of it, at which the objective is least. `curvature` is that at the start, and
/// `crossed` gives each slack that changes sign: at the start, at the end, and its weight.
fn best_length(curvature: f64, crossed: impl Iterator<Item = (f64, f64, f64)>) -> f64 {
    let mut kinks: Vec<_> =
        crossed.map(|(from, to, weight)| (from / (from - to), weight * (from - to) * (from - to).abs())).collect();
    kinks.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
    // The objective's slope is `rise * length - fall` until the next kink.
    let (mut rise, mut fall) = (curvature, curvature);
    for (at, added) in kinks {
        if rise * at >= fall {
            break;
        }
        (rise, fall) = (rise + added, fall + added * at);
    }
    if rise > fall { (fall / rise).max(0.0) } else { 1.0 }
}

/// The one-sided terms of some slices: first the conditions, and then each quote's bid and ask.
struct Program<'a> {
    slices: &'a [Slice],
    /// Where each slice's unknowns begin, and at last their number.
    offsets: Vec<usize>,
    conditions: Vec<Condition>,
    weights: Vec<f64>,
}

impl<'a> Program<'a> {
    fn new(slices: &'a [Slice]) -> Self {
        let mut offsets = vec![0];
        slices.iter().for_each(|slice| offsets.push(offsets[offsets.len() - 1] + slice.grid.nodes.len()));
        let conditions = conditions(slices, &offsets);
        let mut weights: Vec<_> = conditions.iter().map(|condition| condition.weight).collect();
        for slice in slices {
            weights.extend(slice.rows.iter().flat_map(|row| [row.bid, row.ask].map(|side| side.precision)));
        }
        Self { slices, offsets, conditions, weights }
    }

    /// What the broken conditions add to the objective.
    fn strain(&self, slacks: &[f64]) -> f64 {
        self.conditions.iter().zip(slacks).map(|(condition, slack)| condition.weight * slack.min(0.0).powi(2)).sum()
    }

    fn stiffen(&mut self) {
        for (condition, weight) in self.conditions.iter_mut().zip(&mut self.weights) {
            condition.weight *= STIFFENING;
            *weight = condition.weight;
        }
    }

    /// How far each term is from counting, which it does when this is negative.
    fn slacks(&self, values: &[f64]) -> Vec<f64> {
        let mut slacks = Vec::with_capacity(self.weights.len());
        slacks.extend(self.conditions.iter().map(|condition| condition.slack(values)));
        for (slice, &offset) in self.slices.iter().zip(&self.offsets) {
            for row in &slice.rows {
                let price = row.price.at(&values[offset..]);
                slacks.extend([price - row.bid.value, row.ask.value - price]);
            }
        }
        slacks
    }

    /// The normal equations with the terms that count at these slacks.
    fn normal(&self, slacks: &[f64]) -> Normal {
        let bound =
            || self.conditions.iter().zip(slacks).filter_map(|(condition, &slack)| (slack < 0.0).then_some(condition));
        let mut normal = joined(self.slices, &self.offsets, bound());
        bound().for_each(|condition| condition.add_to(&mut normal));
        let mut sides = slacks[self.conditions.len()..].chunks(2);
        for (slice, &offset) in self.slices.iter().zip(&self.offsets) {
            for (row, slacks) in slice.rows.iter().zip(&mut sides) {
                for (side, &slack) in [row.bid, row.ask].into_iter().zip(slacks) {
                    if slack < 0.0 {
                        normal.add(offset, &row.price, side);
                    }
                }
            }
        }
        normal
    }
}

/// The slices' own normal equations side by side, with room for the conditions that bind.
fn joined<'a>(slices: &[Slice], offsets: &[usize], bound: impl Iterator<Item = &'a Condition>) -> Normal {
    if let [slice] = slices {
        return slice.normal.clone();
    }
    let mut firsts = Vec::with_capacity(offsets[slices.len()]);
    for (slice, offset) in slices.iter().zip(offsets) {
        firsts.extend((0..slice.grid.nodes.len()).map(|node| offset + slice.normal.matrix.first(node)));
    }
    for &Condition { unknowns: [first, _, last], .. } in bound {
        firsts[last] = firsts[last].min(first);
    }
    let mut matrix = Envelope::new(firsts.into_iter());
    slices.iter().zip(offsets).for_each(|(slice, &offset)| matrix.set_block(offset, &slice.normal.matrix));
    Normal { matrix, right: slices.iter().flat_map(|slice| slice.normal.right.iter().copied()).collect() }
}

/// No negative probability, and no time value below that of the expiry before.
fn conditions(slices: &[Slice], offsets: &[usize]) -> Vec<Condition> {
    // How well each unknown is known. The ends of a grid are fixed, and take no part.
    let mut precisions = Vec::with_capacity(offsets[slices.len()]);
    for slice in slices {
        let inner = (1..slice.grid.nodes.len() - 1).map(|node| Some(slice.normal.matrix.get(node, node)));
        precisions.extend([None].into_iter().chain(inner).chain([None]));
    }
    let mut conditions = Vec::with_capacity(2 * precisions.len());
    // The conditions must hold against quotes that are pressed for, too.
    let pressure = slices.iter().map(|slice| slice.pressure).fold(1.0, f64::max);
    let mut push = |unknowns: [usize; 3], mut slopes: [f64; 3], constant: f64| {
        let (mut least, mut most) = (f64::INFINITY, 0.0_f64);
        for (unknown, slope) in unknowns.into_iter().zip(&mut slopes) {
            match precisions[unknown] {
                Some(precision) if *slope != 0.0 => {
                    let known = precision / (*slope * *slope);
                    (least, most) = (least.min(known), most.max(known));
                }
                _ => *slope = 0.0,
            }
        }
        conditions.push(Condition {
            unknowns,
            slopes,
            constant,
            weight: (STIFFNESS.0 * most).min(STIFFNESS.1 * least) * pressure,
        });
    };
    for (index, (Slice { grid, .. }, &offset)) in slices.iter().zip(offsets).enumerate() {
        let last = grid.nodes.len() - 1;
        push([offset, offset + 1, offset + 2], [0.0, 1.0, 0.0], 0.0);
        push([offset + last - 2, offset + last - 1, offset + last], [0.0, 1.0, 0.0], 0.0);
        for node in 1..last {
            let (at, left, right) = (offset + node, grid.closeness[node - 1], grid.closeness[node]);
            push([at - 1, at, at + 1], [left, -left - right, right], f64::from(grid.nodes[node] == 1.0));
            if let Some((below, share)) =
                index.checked_sub(1).and_then(|before| slices[before].grid.around(grid.nodes[node]))
            {
                let below = offsets[index - 1] + below;
                push([below, below + 1, at], [share - 1.0, -share, 1.0], 0.0);
            }
        }
    }
    conditions
}
