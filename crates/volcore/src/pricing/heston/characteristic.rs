//! Heston's characteristic function, in the form that never crosses the logarithm's branch cut
//! (Albrecher, Mayer, Schoutens and Tistaert, "The little Heston trap", 2007).

use super::Heston;
use num_complex::Complex64;

/// Its value at `u - i/2`, and then its derivatives in the order of `Heston`'s fields.
pub(super) fn with_gradient(model: &Heston, tau: f64, u: f64) -> [Complex64; 6] {
    let Heston { v0, kappa, theta, sigma, rho } = *model;
    let (shifted, m) = (Complex64::new(0.5, u), u * u + 0.25);
    let xi = kappa - sigma * rho * shifted;
    let d = root(xi * xi + sigma * sigma * m);
    let (decay, per_d) = ((-d * tau).exp(), d.inv());
    // d - xi, without the cancellation that a small sigma would bring.
    let gap = sigma * sigma * m * (d + xi).inv();
    let below = d + xi + gap * decay;
    let per_below = below.inv();
    let b = -m * (1.0 - decay) * per_below;
    let g = -gap * tau - 2.0 * ln_1p(-0.5 * gap * (1.0 - decay) * per_d);
    let scale = kappa * theta / (sigma * sigma);
    let value = (scale * g + v0 * b).exp();

    let along = |d_xi: f64, d_d: Complex64| {
        let d_decay = -tau * decay * d_d;
        let d_below = d_d + d_xi + (d_d - d_xi) * decay + gap * d_decay;
        let d_g = (d_xi - d_d) * tau - 2.0 * (d_below * per_below - d_d * per_d);
        scale * d_g + v0 * (m * d_decay - b * d_below) * per_below
    };
    let (by_xi, by_sigma_alone) = (along(1.0, xi * per_d), along(0.0, sigma * m * per_d));
    let by_sigma = by_sigma_alone - rho * shifted * by_xi - 2.0 * scale * g / sigma;
    let per_variance = g / (sigma * sigma);
    [1.0.into(), b, theta * per_variance + by_xi, kappa * per_variance, by_sigma, -sigma * shifted * by_xi]
        .map(|log_slope| value * log_slope)
}

/// The principal square root, without the trigonometry of the library's.
fn root(z: Complex64) -> Complex64 {
    let larger = (0.5 * (z.norm_sqr().sqrt() + z.re.abs())).sqrt();
    let smaller = 0.5 * z.im / larger;
    if z.re >= 0.0 { Complex64::new(larger, smaller) } else { Complex64::new(smaller.abs(), larger.copysign(z.im)) }
}

fn ln_1p(z: Complex64) -> Complex64 {
    Complex64::new(0.5 * (2.0 * z.re + z.norm_sqr()).ln_1p(), z.im.atan2(1.0 + z.re))
}
