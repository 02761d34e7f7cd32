//! The inputs of the default network, and the noise that training adds to some of them.
//!
//! Every input is free of level and currency, and of order one. None comes from a quote of its own underlying and day.

use rand::{Rng, SeedableRng};

inputs! {
    /// The inputs that an expiry's contracts share. Levels are logs of the ordinary vol.
    ExpiryInputs {
        term,
        /// It falls with the root of the term.
        shortness,
        /// Session time over calendar time.
        session_share,
        /// The session time since the last chain, over what is left.
        decay,
        expiry_weekday,
        has_chain,
        /// Events' shares of the variance: those still ahead, those that have passed, and the error of the latter.
        share_ahead,
        share_passed,
        share_passed_error,
        /// Its level over that at a month, over its own neighbours', and over that of the first and the last expiry.
        over_month,
        over_neighbours,
        over_first,
        over_last,
        /// Its last change in vol, less that of its whole chain.
        own_change,
        /// How far it lies from an expiry that the last chain listed.
        distance,
        is_new,
        /// The other underlyings' change in vol at the same expiry, less that around its term.
        peers_at_expiry,
    }
}

inputs! {
    /// A contract's own inputs. Vols are logs, and are read at the same standard deviations unless it says otherwise.
    StrikeInputs {
        wing,
        over_the_money,
        /// The vol at the same strike, over that at the same standard deviations.
        sticky,
        local_slope,
        /// How far the same strike was quoted off its smile, whether it was at all, and how many were near it.
        own_strike,
        was_quoted,
        support,
        /// How far beyond the last chain's quotes it lies, by standard deviations and by strike.
        beyond,
        strike_beyond,
        /// Earlier chains' rolled vols, over the last one's.
        two_ago,
        three_ago,
    }
}

inputs! {
    /// How far out a contract is at its anchor's vol. A cent is the last decimal place of prices.
    TailInputs {
        /// Its log price, held between a cent and 300, and again held under 100.
        cheapness,
        low_price,
        /// How far the vol at which it is worth one, five and 25 cents lies above its own. Quotes stick at such prices.
        cent_lift,
        tick_lift,
        quarter_lift,
        /// Its standard deviations from the spot, and a soft step in those.
        deviations,
        in_the_tail,
        /// The side of the spot. Where a vendor's forward is off, its puts' and calls' vols do not meet.
        side,
    }
}

inputs! {
    /// How many more standard deviations from the spot a contract in the tails lies than in each of the last chains.
    ///
    /// A far option keeps its price rather than its vol, and so keeps that distance.
    DriftInputs {
        drift_1,
        drift_2,
        drift_3,
    }
}

inputs! {
    /// What the smooth anchor says of a contract.
    AnchorInputs {
        wing,
        smoother_0,
        smoother_1,
        smoother_2,
        smoother_3,
        support,
        /// The part of it that comes from earlier days' residuals.
        residual,
        over_rolled,
        /// The same expiry's residuals in earlier chains, less the anchor's, and how far beyond their quotes it lies.
        error_1,
        error_2,
        error_3,
        beyond_2,
        beyond_3,
    }
}

inputs! {
    /// What is known of an underlying's day from its spot and its earlier chains. A shock is a return in deviations.
    ///
    /// The chain's own level and shape are left out. They last for weeks, and would only tell training's weeks apart.
    OwnInputs {
        shock,
        shock_size,
        /// The return over the level of vol, whatever events there were.
        plain_shock,
        last_shock,
        week_shock,
        /// How far the day's move takes the spot from its mean of a fortnight, and how much further than before.
        trend,
        breakout,
        week_realized,
        month_realized,
        last_short_change,
        last_long_change,
        last_put_change,
        last_call_change,
        /// The usual size of the daily change in vol.
        vol_of_vol,
        /// The changes in vol that the shock, and its size, have lately brought.
        shock_response,
        size_response,
        elapsed,
        monday,
        friday,
        weekday,
        event_is_near,
        event_was_near,
        /// The size of the shock, on the day of an event.
        event_surprise,
        /// The growth over two chains of the next event's variance.
        event_growth,
    }
}

inputs! {
    /// What the other underlyings did on a day. Those that move alike count more, and twins never.
    PeerInputs {
        short_change,
        long_change,
        put_change,
        call_change,
        shock,
        shock_size,
        /// Their change in vol, times how far the underlying's has lately gone beyond theirs.
        response,
        /// The underlying's last change in vol less theirs.
        last_lead,
        /// How much their average can be trusted, up to one.
        weight,
    }
}

/// Adds uniform noise with these standard deviations to the last columns of each row. A zero is missing, and stays so.
pub fn blur(rows: &mut [f32], width: usize, deviations: &[f32], seed: u64) {
    let (mut generator, mut bytes) = (rand_pcg::Pcg64Mcg::seed_from_u64(seed), vec![0; deviations.len()]);
    for row in rows.chunks_exact_mut(width) {
        generator.fill_bytes(&mut bytes);
        for ((input, &byte), deviation) in row[width - deviations.len()..].iter_mut().zip(&bytes).zip(deviations) {
            let noise = (f32::from(byte) - 127.5) * (3.0_f32.sqrt() / 128.0) * deviation;
            *input += if *input == 0.0 { 0.0 } else { noise };
        }
    }
}
