//! Where each layer lives in the flat parameter vector and in a tile.

use super::{Activation, Error, require};
use std::ops::Range;

/// A network's architecture. Parameters are one flat vector: layer after layer, and within a layer
/// one row for each unit, holding its weights and then its bias.
#[derive(Clone, Debug)]
pub struct Shape {
    pub(super) layers: Vec<Layer>,
    pub(super) activation: Activation,
    /// The number of groups, and of factors that each has. See `with_factors`.
    pub(super) groups: usize,
    pub(super) factors: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Layer {
    pub inputs: usize,
    pub units: usize,
    pub parameters: Range<usize>,
    /// The tile line of the first input. The units follow the inputs.
    pub first_line: usize,
}

impl Layer {
    pub fn first_unit_line(&self) -> usize {
        self.first_line + self.inputs
    }
}

impl Shape {
    pub fn new(inputs: usize, hidden: &[usize], activation: Activation) -> Result<Self, Error> {
        let sizes = [&[inputs], hidden, &[1]].concat();
        require(sizes.iter().all(|size| (1..=1 << 16).contains(size)), "each layer needs 1 to 65,536 units")?;
        let (mut parameter, mut line) = (0, 0);
        let layers = sizes.windows(2).map(|pair| {
            let (inputs, units) = (pair[0], pair[1]);
            let parameters = parameter..parameter + (inputs + 1) * units;
            let layer = Layer { inputs, units, parameters, first_line: line };
            (parameter, line) = (layer.parameters.end, layer.first_unit_line());
            layer
        });
        Ok(Self { layers: layers.collect(), activation, groups: 0, factors: 0 })
    }

    /// For training a decoder: its last inputs are free factors, one vector for each group of samples,
    /// and a sample gives its group's number in their place. The factors come first among the parameters.
    pub fn with_factors(mut self, groups: usize, factors: usize) -> Result<Self, Error> {
        require(
            (1..1 << 24).contains(&groups) && (1..self.inputs()).contains(&factors),
            "the factors do not fit the network's shape",
        )?;
        // Whole vectors are read from the last group's factors, and run on into the layers.
        require(self.parameters() >= crate::simd::MAX_LANES, "the decoder is too small")?;
        (self.groups, self.factors) = (groups, factors);
        for layer in &mut self.layers {
            layer.parameters = layer.parameters.start + groups * factors..layer.parameters.end + groups * factors;
        }
        Ok(self)
    }

    /// The columns that a training sample has before its target.
    pub(super) fn sample_width(&self) -> usize {
        self.inputs() - self.factors + usize::from(self.factors > 0)
    }

    pub fn inputs(&self) -> usize {
        self.layers[0].inputs
    }

    pub fn parameters(&self) -> usize {
        self.output_layer().parameters.end
    }

    pub(super) fn output_layer(&self) -> &Layer {
        &self.layers[self.layers.len() - 1]
    }

    pub fn check(&self, parameters: &[f32]) -> Result<(), Error> {
        require(parameters.len() == self.parameters(), "the parameters do not match the network's shape")
    }
}
