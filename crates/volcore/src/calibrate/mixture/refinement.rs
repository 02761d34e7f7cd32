//! The search for the coarsest grids, and the least pressure, with which a surface follows its quotes.
//!
//! Where quotes are missed by much, as on a density with two humps, the grids are halved. Quotes that are then still
//! missed narrowly are pressed for: they get more weight, until the surface passes through them.

use super::Mixture;
use super::attempt::Attempt;
use super::guide::Guide;
use crate::calibrate::Error;

/// Slices with more `misses` than this get finer grids, for as long as each halving leaves at most this share of them.
const TOLERATED_MISSES: f64 = 0.5;
const WORTHWHILE: f64 = 0.7;
const MOST_HALVINGS: usize = 4;
/// The most by which a quote is missed narrowly, in spreads.
const WITHIN_REACH: f64 = 1.0;
/// For each round of pressing, whether the grids of the expiries with such a quote are halved too.
const PRESSINGS: [bool; 3] = [false, true, false];

/// Mixtures in convex order, one for each guide. So many narrow misses are `tolerated` without pressing.
pub(super) fn mixtures(guides: &[Guide], tolerated: usize, threads: usize) -> Result<Vec<Mixture>, Error> {
    Ok(pressed(refined(Attempt::first(guides, threads)?), tolerated))
}

/// The attempt on the finest grids that are worthwhile.
fn refined(mut best: Attempt) -> Attempt {
    let misses = |attempt: &Attempt| attempt.solved().map(|(slice, values)| slice.misses(values)).collect::<Vec<_>>();
    let mut least = misses(&best);
    for _ in 0..MOST_HALVINGS {
        let is_missed: Vec<_> = least.iter().map(|&misses| misses > TOLERATED_MISSES).collect();
        if !is_missed.contains(&true) {
            break;
        }
        let Ok(finer) = best.clone().redone(&is_missed, &[]) else { break };
        let left = misses(&finer);
        if left.iter().sum::<f64>() > WORTHWHILE * least.iter().sum::<f64>() {
            break;
        }
        (best, least) = (finer, left);
    }
    best
}

/// The mixtures that miss the fewest quotes, as those that are missed narrowly gain weight while more than `tolerated`.
fn pressed(mut attempt: Attempt, tolerated: usize) -> Vec<Mixture> {
    let (mut fewest, mut near) = outside(&attempt);
    let mut best = attempt.mixtures();
    for is_halving in PRESSINGS {
        if near.iter().map(Vec::len).sum::<usize>() <= tolerated {
            break;
        }
        let halved: Vec<_> = near.iter().map(|places| is_halving && !places.is_empty()).collect();
        let Ok(next) = attempt.redone(&halved, &near) else { break };
        let count;
        ((count, near), attempt) = (outside(&next), next);
        if count < fewest {
            (fewest, best) = (count, attempt.mixtures());
        } else if is_halving {
            break;
        }
    }
    best
}

/// The number of quotes that an attempt misses, and for each expiry the places of those that it misses narrowly.
fn outside(attempt: &Attempt) -> (usize, Vec<Vec<usize>>) {
    let missed: Vec<_> = attempt.solved().map(|(slice, values)| slice.outside(values)).collect();
    let near =
        |missed: &Vec<(usize, f64)>| missed.iter().filter(|miss| miss.1 < WITHIN_REACH).map(|miss| miss.0).collect();
    (missed.iter().map(Vec::len).sum(), missed.iter().map(near).collect())
}
