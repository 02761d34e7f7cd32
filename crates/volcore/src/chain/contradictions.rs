//! Quotes that the others of their expiry contradict, as stale quotes and those of adjusted contracts do.
//!
//! Prices of one right are convex in the strike, American or not, and fall away from the money. So the lower convex
//! hull of the asks is what each strike's payoff can be had for, and no live bid stands above it.

/// The share by which a bid may top the hull: quotes of one snapshot are seconds apart, and are rounded to ticks.
const TOLERANCE: f64 = 0.05;
/// A call is worth nothing this many times beyond the highest strike.
const FAR: f64 = 1e6;
/// The most asks of one right that are blamed, which bounds the work on a chain of noise.
const MOST_LOW_ASKS: usize = 8;

/// A quote placed so that its price rises with `depth`.
#[derive(Clone, Copy)]
struct Point {
    depth: f64,
    bid: f64,
    ask: f64,
    row: usize,
}

/// Marks the contradicted among one expiry's quotes. Those whose ask is not positive take no part.
pub fn mark_contradicted(strikes: &[f64], is_call: &[bool], bids: &[f64], asks: &[f64], marks: &mut [bool]) {
    let highest = strikes.iter().copied().fold(0.0, f64::max);
    for (calls, sign, worthless) in [(false, 1.0, 0.0), (true, -1.0, FAR * highest)] {
        let mut points = vec![Point { depth: sign * worthless, bid: 0.0, ask: 0.0, row: usize::MAX }];
        let rows = (0..strikes.len()).filter(|&row| is_call[row] == calls && asks[row] > 0.0);
        points.extend(rows.map(|row| Point { depth: sign * strikes[row], bid: bids[row], ask: asks[row], row }));
        points[1..].sort_by(|one, other| one.depth.total_cmp(&other.depth));
        for _ in 0..MOST_LOW_ASKS {
            let Some(place) = low_ask(&points) else { break };
            marks[points.remove(place).row] = true;
        }
        high_bids(&points).for_each(|point| marks[point.row] = true);
    }
}

/// The places of the points on the lower convex hull of the asks.
fn hull(points: &[Point]) -> Vec<usize> {
    let mut corners: Vec<usize> = Vec::with_capacity(points.len());
    for (place, point) in points.iter().enumerate() {
        while let [.., before, last] = corners[..] {
            if points[last].ask < chord(&points[before], point, points[last].depth) {
                break;
            }
            corners.pop();
        }
        corners.push(place);
    }
    corners
}

fn chord(left: &Point, right: &Point, depth: f64) -> f64 {
    left.ask + (right.ask - left.ask) * (depth - left.depth) / (right.depth - left.depth)
}

/// The points whose bid is above the hull.
fn high_bids(points: &[Point]) -> impl Iterator<Item = &Point> {
    let corners = hull(points);
    (1..corners.len()).flat_map(move |edge| {
        let (left, right) = (corners[edge - 1], corners[edge]);
        let is_high =
            move |point: &&Point| point.bid > (1.0 + TOLERANCE) * chord(&points[left], &points[right], point.depth);
        points[left + 1..right].iter().filter(is_high)
    })
}

/// The place of the ask that alone makes the most bids look high, if those are several: it is the likelier fault.
fn low_ask(points: &[Point]) -> Option<usize> {
    let corners = hull(points);
    let cleared = |corner: usize| {
        let (left, place) = (corners[corner - 1], corners[corner]);
        let stretch = &points[left..=*corners.get(corner + 1).unwrap_or(&place)];
        if stretch.len() < 4 {
            return (0, place);
        }
        let mut without = stretch.to_vec();
        without.remove(place - left);
        (high_bids(stretch).count().saturating_sub(high_bids(&without).count()), place)
    };
    (1..corners.len()).map(cleared).max().filter(|&(count, _)| count > 1).map(|(_, place)| place)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows that are marked in a convex chain of puts, or its mirror of calls, after one price is scaled.
    fn marked(calls: bool, row: usize, scale: f64) -> Vec<usize> {
        let strikes: Vec<_> =
            (0..20).map(|step| if calls { 120.0 - step as f64 } else { 80.0 + step as f64 }).collect();
        let mut bids: Vec<_> = (0..20).map(|step| 0.3 * 1.15f64.powi(step)).collect();
        bids[row] *= scale;
        let asks: Vec<_> = bids.iter().map(|bid| bid + 0.02).collect();
        let mut marks = [false; 20];
        mark_contradicted(&strikes, &[calls; 20], &bids, &asks, &mut marks);
        (0..20).filter(|&row| marks[row]).collect()
    }

    #[test]
    fn only_the_stale_quote_is_marked() {
        for calls in [false, true] {
            assert_eq!(marked(calls, 10, 1.0), [0; 0]);
            assert_eq!(marked(calls, 10, 1.3), [10]);
            assert_eq!(marked(calls, 10, 0.4), [10]);
            assert_eq!(marked(calls, 0, 3.0), [0]);
            assert_eq!(marked(calls, 19, 0.2), [19]);
        }
    }
}
