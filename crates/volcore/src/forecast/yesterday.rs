//! The naive forecast: the previous day's vol at the same strike over spot and term.

use super::chains::{Chains, Day};
use super::contracts::Term;
use super::{Strikes, in_lanes, rows_of, vector_of};
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

/// Each contract's vol, with total variance linear between the expiries around it.
#[simd]
pub fn vols<S: Simd>(simd: S, chains: &Chains, days: &[(Day, bool)], terms: &[Term], strikes: &Strikes) -> Vec<f64> {
    let mut vols = vec![f64::NAN; strikes.strikes.len()];
    for (expiry, &Term { day, tau, .. }) in terms.iter().enumerate() {
        let Some(chain) = days[day].0.previous else { continue };
        let listed = &chains.expiries[chains.chains[chain].expiries.clone()];
        let later = listed.partition_point(|listed| listed.tau < tau);
        let (sooner, later) = (&listed[later.saturating_sub(1)], &listed[later.min(listed.len() - 1)]);
        let share = (tau - sooner.tau) / (later.tau - sooner.tau);
        let both = [(sooner, (1.0 - share) * sooner.tau / tau), (later, share * later.tau / tau)];
        let sides = if later.tau > sooner.tau { &both[..] } else { &[(later, 1.0)] };
        for contracts in in_lanes::<S>(rows_of(strikes.starts, expiry)) {
            let x = vector_of(simd, strikes.moneyness(expiry, contracts.clone()));
            let mut squares = S::f32s::splat(simd, 0.0);
            for &(side, weight) in sides {
                squares += chains.smiles.on_lines::<S>(side.smile, x * (side.tau / tau).sqrt(), side.tau) * weight;
            }
            let roots = squares.sqrt();
            vols[contracts].iter_mut().zip(roots.as_slice()).for_each(|(vol, &root)| *vol = root.into());
        }
    }
    vols
}
