//! Cboe's formula for the variance of one expiry, as in its white paper on the VIX. It reads prices, and no fit.

use super::Contract;

/// The strikes with a bid that an expiry needs on each side of its forward.
const LEAST_ON_A_SIDE: usize = 3;

/// A strike with the mids of its call and its put, each NaN without a bid.
struct Strike {
    strike: f64,
    call: f64,
    put: f64,
}

/// The yearly variance, from contracts in any order with their mids, which are NaN without a bid. None if too few have.
pub fn variance(mut quotes: Vec<(Contract, f64)>, tau: f64, rate: f64) -> Option<f64> {
    quotes.sort_by(|one, other| one.0.strike.total_cmp(&other.0.strike));
    let strike = |run: &[(Contract, f64)]| {
        let mid = |is_call: bool| {
            run.iter().filter(|quote| quote.0.is_call == is_call).fold(f64::NAN, |most, quote| most.max(quote.1))
        };
        Strike { strike: run[0].0.strike, call: mid(true), put: mid(false) }
    };
    let strikes: Vec<_> = quotes.chunk_by(|one, other| one.0.strike == other.0.strike).map(strike).collect();
    let (growth, gap) = ((rate * tau).exp(), |at: &Strike| at.call - at.put);
    let nearest =
        strikes.iter().filter(|at| gap(at).is_finite()).min_by(|a, b| gap(a).abs().total_cmp(&gap(b).abs()))?;
    let forward = nearest.strike + growth * gap(nearest);
    let middle = strikes.iter().rposition(|at| at.strike <= forward && gap(at).is_finite())?;

    let centre = &strikes[middle];
    let puts = wing(strikes[..middle].iter().rev().map(|at| (at.strike, at.put)))?;
    let calls = wing(strikes[middle + 1..].iter().map(|at| (at.strike, at.call)))?;
    let used: Vec<_> =
        puts.into_iter().rev().chain([(centre.strike, 0.5 * (centre.call + centre.put))]).chain(calls).collect();
    let part = |(index, &(strike, price)): (usize, &(f64, f64))| {
        let (below, above) = (index.saturating_sub(1), (index + 1).min(used.len() - 1));
        (used[above].0 - used[below].0) / (above - below) as f64 * price / (strike * strike)
    };
    let strip: f64 = used.iter().enumerate().map(part).sum();
    Some((2.0 * growth * strip - (forward / centre.strike - 1.0).powi(2)) / tau)
}

/// The strikes with a price, going outward until two in a row have none.
fn wing(outward: impl Iterator<Item = (f64, f64)>) -> Option<Vec<(f64, f64)>> {
    let (mut priced, mut misses) = (Vec::new(), 0);
    for (strike, price) in outward {
        misses = if price.is_nan() { misses + 1 } else { 0 };
        match misses {
            0 => priced.push((strike, price)),
            1 => {}
            _ => break,
        }
    }
    (priced.len() >= LEAST_ON_A_SIDE).then_some(priced)
}
