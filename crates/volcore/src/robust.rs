//! Averages that a few bad values cannot move.

/// A normal distribution's standard deviation over its median distance from the centre.
pub(crate) const DEVIATIONS_PER_MEDIAN: f64 = 1.4826;

/// The value below which `share` of the weight lies, from (value, weight) pairs. NaN if there are none.
pub(crate) fn quantile(weighted: impl Iterator<Item = (f64, f64)>, share: f64) -> f64 {
    let mut weighted: Vec<_> = weighted.filter(|(value, _)| value.is_finite()).collect();
    weighted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = share * weighted.iter().map(|(_, weight)| weight).sum::<f64>();
    for (index, &(value, weight)) in weighted.iter().enumerate() {
        left -= weight;
        if left <= 0.0 {
            let tied_with = weighted.get(index + 1).filter(|_| left == 0.0);
            return tied_with.map_or(value, |next| 0.5 * (value + next.0));
        }
    }
    f64::NAN
}

pub(crate) fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.filter(|value| value.is_finite()).collect();
    let count = values.len();
    if count == 0 {
        return f64::NAN;
    }
    let (below, &mut upper, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    if count % 2 == 1 { upper } else { 0.5 * (below.iter().copied().fold(f64::NEG_INFINITY, f64::max) + upper) }
}
