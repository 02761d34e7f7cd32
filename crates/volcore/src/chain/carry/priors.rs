//! What carry is usually like. Most things are what they seem and a few are far from it, so each prior is a mixture.

use super::curve::{BORROW, Chain, Curve, DAY, Origin, RATE, RATE_SLOPE, SPOT};

/// Regular dividends come a whole number of these apart.
pub const QUARTER: f64 = 91.0 * DAY;
/// How many dividends a year come without a pattern that foretells them: the first of a run, and special ones.
const FIRST_DIVIDENDS: f64 = 2.0;
const SURPRISES: f64 = 0.3;
/// A date near an expiry is likelier to be that very day, as for index funds. The wide tier weighs nothing.
const ON_AN_EXPIRY: [(f64, f64); 2] = [(0.008, 0.3 * DAY), (1.0, 1.0)];
/// The standard deviation of an unknown that is in fact known.
const FIXED: f64 = 1e-7;

/// One of a prior's normal distributions.
#[derive(Clone, Copy)]
pub struct Tier {
    pub chance: f64,
    pub variance: f64,
}

/// A belief that a weighted sum of unknowns lies near a centre.
pub struct Prior {
    /// Places and their weights.
    pub terms: [(usize, f64); 3],
    pub centre: f64,
    tiers: [Tier; 4],
    count: usize,
}

impl Prior {
    /// `tiers` are chances and standard deviations, from the narrowest to the widest.
    fn new(terms: &[(usize, f64)], centre: f64, tiers: &[(f64, f64)]) -> Self {
        let tier = |index: usize| tiers[index.min(tiers.len() - 1)];
        Self {
            terms: std::array::from_fn(|index| terms.get(index).copied().unwrap_or((0, 0.0))),
            centre,
            tiers: std::array::from_fn(|index| Tier { chance: tier(index).0, variance: tier(index).1.powi(2) }),
            count: tiers.len(),
        }
    }

    fn on(place: usize, centre: f64, tiers: &[(f64, f64)]) -> Self {
        Self::new(&[(place, 1.0)], centre, tiers)
    }

    pub fn tiers(&self) -> &[Tier] {
        &self.tiers[..self.count]
    }

    pub fn sum(&self, values: &[f64]) -> f64 {
        self.terms.iter().map(|&(place, weight)| weight * values[place]).sum()
    }
}

/// A curve's priors. The last two are the spot's and the steady borrow's.
pub fn priors(chain: &Chain, curve: &Curve) -> Vec<Prior> {
    let mut priors = Vec::with_capacity(curve.unknowns() + chain.terms.len());
    let known = [(1.0, FIXED)];
    if chain.on_futures {
        futures(chain, &mut priors);
    } else {
        shortfalls(chain, curve, &mut priors);
        dividends(chain, curve, &mut priors);
    }
    priors.push(Prior::on(RATE, 0.0, if chain.implies_rate { &[(1.0, 0.07)] } else { &known }));
    priors.push(Prior::on(RATE_SLOPE, 0.0, if chain.implies_rate { &[(0.5, 1e-4), (0.5, 0.015)] } else { &known }));
    // Exact, a moment apart from the quotes, from after hours, or another's altogether.
    let spot = [(0.4, 2e-5), (0.4, 1e-3), (0.19, 0.03), (0.01, 0.5)];
    // None, the usual spread of financing, a fee or a dividend yield, or a squeeze.
    let borrow = [(0.4, 2e-4), (0.45, 6e-3), (0.1, 0.06), (0.05, 1.5)];
    priors.push(Prior::on(SPOT, chain.spot.ln(), if chain.on_futures { &known } else { &spot }));
    priors.push(Prior::on(BORROW, 0.0, if chain.on_futures { &known } else { &borrow }));
    priors
}

/// Each future is the stated one, unless that is stale, and is loosely like the one before.
fn futures(chain: &Chain, priors: &mut Vec<Prior>) {
    for (index, term) in chain.terms.iter().enumerate() {
        let place = Curve::shortfall_place(index);
        priors.push(match index.checked_sub(1) {
            None => Prior::on(place, 0.0, &[(0.5, 1e-3 + 0.05 * term.tau), (0.5, 1.0)]),
            Some(before) => {
                let gap = (term.tau - chain.terms[before].tau).sqrt();
                Prior::new(&[(place, 1.0), (place - 1, -1.0)], 0.0, &[(0.9, 0.01 + 0.2 * gap), (0.1, 1.0)])
            }
        });
        if term.stated_forward > 0.0 {
            let tiers = [(0.5, 2e-5), (0.3, 1e-3), (0.19, 0.03), (0.01, 1.0)];
            priors.push(Prior::on(place, (chain.spot / term.stated_forward).ln(), &tiers));
        }
    }
}

/// From one expiry to the next the shortfall grows by the steady borrow: exactly, roughly, with a dividend that the
/// curve lacks, or not at all, as for an adjusted contract.
fn shortfalls(chain: &Chain, curve: &Curve, priors: &mut Vec<Prior>) {
    let unlisted = if chain.shows_dividends() { 3e-3 } else { 0.1 };
    let (fee, mut start) = (curve.shared[BORROW].abs(), 0.0);
    for (index, term) in chain.terms.iter().enumerate() {
        let (place, years) = (Curve::shortfall_place(index), term.tau - start);
        let terms = [(place, 1.0), (BORROW, -years), (place - 1, if index == 0 { 0.0 } else { -1.0 })];
        let tiers = [
            (0.25, 1e-5 + 2e-4 * years),
            (0.75, 1e-4 + (4e-3 + 0.1 * fee) * years),
            (unlisted, 2e-3 + (0.03 + fee) * years),
            (0.03 * unlisted, 0.2 + (0.3 + 2.0 * fee) * years),
        ];
        priors.push(Prior::new(&terms, 0.0, &tiers));
        start = term.tau;
    }
}

fn dividends(chain: &Chain, curve: &Curve, priors: &mut Vec<Prior>) {
    let spot = chain.spot;
    let known = |place: usize, value: f64| Prior::on(place, value, &[(1.0, FIXED)]);
    let on_time = [(1.0, 3.0 * DAY)];
    for (index, payout) in curve.payouts.iter().enumerate() {
        let (amount, (start, end)) = (curve.amount_place(index), payout.window);
        let time = amount + 1;
        priors.extend(match (payout.origin, predecessor(curve, index)) {
            (Origin::Listed, _) => [known(amount, payout.dividend.amount), Prior::on(time, end, &[(1.0, DAY)])],
            (Origin::Settled, _) => [known(amount, payout.dividend.amount), known(time, payout.dividend.time)],
            (Origin::Expected(expected), _) => [
                Prior::on(amount, expected.amount, &[(1.0, 0.2 * expected.amount)]),
                Prior::on(time, expected.time, &on_time),
            ],
            (_, Some((earlier, quarters))) => {
                let before = curve.amount_place(earlier);
                [
                    Prior::new(
                        &[(amount, 1.0), (before, -1.0)],
                        0.0,
                        &[(1.0, 1e-4 * spot + 0.07 * curve.payouts[earlier].dividend.amount)],
                    ),
                    Prior::new(&[(time, 1.0), (before + 1, -1.0)], quarters * QUARTER, &on_time),
                ]
            }
            (_, None) => {
                let starts_run = curve.payouts.get(index + 1).is_some_and(|next| next.origin == Origin::Regular);
                let frequency = if index == 0 || starts_run { FIRST_DIVIDENDS } else { SURPRISES };
                let width = (end - start).max(0.1 * DAY);
                let anywhere = [((frequency * width).min(0.5), 0.5 * width)];
                let size = [(0.8, 8e-3 * spot), (0.2, 0.1 * spot)];
                [Prior::on(amount, 0.0, &size), Prior::on(time, 0.5 * (start + end), &anywhere)]
            }
        });
        // Further out than half a year, quotes cannot tell one day from the next.
        let is_near_expiry = end - payout.dividend.time < 2.0 * DAY && end - start > 3.0 * DAY && end < 0.55;
        if is_near_expiry && !payout.has_known_amount() {
            priors.push(Prior::on(time, end, &ON_AN_EXPIRY));
        }
    }
}

/// The earlier dividend whose rhythm this one follows best, and how many quarters lie between them.
fn predecessor(curve: &Curve, index: usize) -> Option<(usize, f64)> {
    let own = Some(curve.payouts[index]).filter(|payout| payout.origin == Origin::Regular)?.dividend;
    let unlikeness = |earlier: usize| {
        let other = curve.payouts[earlier].dividend;
        let quarters = ((own.time - other.time) / QUARTER).round();
        let offset = ((own.time - other.time) / QUARTER - quarters).abs();
        let size = (own.amount - other.amount).abs() / (own.amount + other.amount + FIXED);
        (quarters >= 1.0 && offset < 0.3).then_some((offset + size + 0.3 * quarters, earlier, quarters))
    };
    let best = (0..index).filter_map(unlikeness).min_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, earlier, quarters)| (earlier, quarters))
}
