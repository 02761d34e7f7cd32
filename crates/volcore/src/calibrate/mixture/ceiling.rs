//! The highest call prices that some asks allow, which is their lower convex hull.
//!
//! A call is worth no more than a mix of two others around it, of its own expiry or of later ones. So quotes are free
//! of arbitrage just if no bid is above the ceiling of the asks of its expiry and of all later ones.

/// An arbitrage of less than this share of the forward is rounding.
const ROUNDING: f64 = 1e-12;

/// The expiry and the row of a quote.
pub(super) type Place = (usize, usize);

/// A bid or an ask as the undiscounted price of a European call, with strike and price over the forward.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub strike: f64,
    pub call: f64,
    /// Its quote, which the underlying itself, a call struck at zero, lacks.
    pub place: Option<Place>,
}

/// A bid that is above a ceiling.
pub(super) struct Breach {
    pub bid: Side,
    /// The asks whose mix costs less than the bid.
    pub asks: [Option<Place>; 2],
    /// The arbitrage, as a share of the bid's time value.
    pub excess: f64,
}

impl Breach {
    /// The quotes that take part.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.asks.into_iter().chain([self.bid.place]).flatten()
    }
}

/// The corners of a hull, in order of strike.
pub(super) struct Ceiling(Vec<Side>);

impl Ceiling {
    /// The ceiling that the underlying alone sets.
    pub fn new() -> Self {
        Self(vec![Side { strike: 0.0, call: 1.0, place: None }])
    }

    /// The ceiling with some more asks, which are in order of strike.
    pub fn lowered(&self, asks: impl Iterator<Item = Side>) -> Self {
        let (mut lowered, mut own) = (Self(Vec::with_capacity(self.0.len() + 16)), self.0.iter().peekable());
        for ask in asks {
            while let Some(&corner) = own.next_if(|corner| corner.strike <= ask.strike) {
                lowered.push(corner);
            }
            lowered.push(ask);
        }
        own.for_each(|&corner| lowered.push(corner));
        lowered
    }

    /// Whether an ask would leave it as it is.
    pub fn is_below(&self, ask: &Side) -> bool {
        self.at(ask.strike).0 <= ask.call
    }

    /// The arbitrage against a bid, if there is one.
    pub fn breach(&self, bid: &Side) -> Option<Breach> {
        let (most, asks) = self.at(bid.strike);
        let time_value = bid.call - (1.0 - bid.strike).max(0.0);
        (bid.call > most + ROUNDING).then(|| Breach { bid: *bid, asks, excess: (bid.call - most) / time_value })
    }

    /// The highest price at a strike, and the asks that set it.
    fn at(&self, strike: f64) -> (f64, [Option<Place>; 2]) {
        let above = self.0.partition_point(|corner| corner.strike <= strike);
        let from = &self.0[above - 1];
        match self.0.get(above) {
            Some(to) if from.strike < strike => (chord(from, to, strike), [from.place, to.place]),
            _ => (from.call, [from.place, None]),
        }
    }

    fn push(&mut self, ask: Side) {
        // A call is worth no more than one struck lower.
        if self.0.last().is_some_and(|last| ask.call >= last.call) {
            return;
        }
        while let [.., from, middle] = &self.0[..]
            && middle.call >= chord(from, &ask, middle.strike)
        {
            self.0.pop();
        }
        self.0.push(ask);
    }
}

fn chord(from: &Side, to: &Side, strike: f64) -> f64 {
    from.call + (to.call - from.call) * (strike - from.strike) / (to.strike - from.strike).max(1e-300)
}
