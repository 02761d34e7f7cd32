"""Dense networks: shapes, first weights, the scale of their outputs, and the core's kernels."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from volcli import _core
from volcli.core.checks import one_of
from volcli.core.errors import UsageError
from volcli.core.machine import simd_level, thread_count
from volcli.core.units import Floats, Floats32

ACTIVATIONS = ("relu", "tanh", "softplus")
MOST_WIDTH = 2048
"""The units in one layer of a network."""
MOST_DEPTH = 32
"""The hidden layers of a network."""
MOST_PARAMETERS = 2_000_000
"""The parameters of a network."""


def parse_arch(arch: str) -> tuple[int, ...]:
    """The widths of the hidden layers, from a shape such as `16x16x16`."""
    if not re.fullmatch(r"[1-9]\d{0,8}(x[1-9]\d{0,8})*", arch.lower(), re.ASCII):
        raise UsageError(f"`arch` cannot be {arch!r}.", "Give the layers' widths joined by x, such as 16x16x16.")
    widths = tuple(map(int, arch.lower().split("x")))
    if max(widths) > MOST_WIDTH or len(widths) > MOST_DEPTH or Network(1, widths, "tanh").size > MOST_PARAMETERS:
        raise UsageError(
            f"`arch={arch!r}` is too large.",
            f"The limits are {MOST_DEPTH} layers, {MOST_WIDTH:,} units in one, and {MOST_PARAMETERS:,} parameters.",
        )
    return widths


def thinning(count: int, most: int) -> slice:
    """Evenly spaced rows, and no more than `most` of them, to keep the cost of a fit within bounds."""
    return slice(None, None, math.ceil(count / most))


@dataclass(frozen=True)
class LogRatio:
    """A network's output as the log of a vol over an anchor."""

    scale: float
    """A typical log ratio, so that outputs and the loss's threshold are of order one."""

    def targets(self, anchor: Floats | float, vols: Floats) -> Floats:
        return np.log(vols / anchor) / self.scale

    def vols(self, anchor: Floats | float, outputs: Floats | Floats32) -> Floats:
        return anchor * np.exp((self.scale * np.asarray(outputs, np.float64)).clip(-3, 3))


@dataclass(frozen=True)
class Schedule:
    """How the optimiser runs. The rate falls along half a cosine from `rate` to `final_rate`."""

    epochs: int
    batch: int
    rate: float
    final_rate: float
    weight_decay: float = 0.0
    huber_threshold: float = math.inf
    seed: int = 0
    optimiser: str = "adam"
    """`adam`, or `soap`, which is Adam in the eigenbases of each layer's gradients."""
    first_scale: float = 1.0
    """A factor on the first weights of the first and the last layer. A small one starts near the anchor."""


@dataclass(frozen=True)
class Network:
    """A network's shape.

    Its parameters are one flat vector: for each layer, a row for each unit of its weights, then its bias.
    """

    inputs: int
    hidden: tuple[int, ...]
    activation: str
    groups: int = 0
    factors: int = 0
    """The number of a decoder's last inputs that are free while it trains. Each group's lead its parameters."""

    def __post_init__(self) -> None:
        one_of("act", self.activation, ACTIVATIONS)

    @property
    def arch(self) -> str:
        return "x".join(map(str, self.hidden))

    @property
    def layers(self) -> list[tuple[int, int]]:
        return list(pairwise([self.inputs, *self.hidden, 1]))

    @property
    def size(self) -> int:
        return sum((inputs + 1) * units for inputs, units in self.layers)

    def first_parameters(self, generator: np.random.Generator, scale: float = 1.0) -> Floats32:
        gain = 1 if self.activation == "tanh" else 2
        draws = [generator.normal(0, math.sqrt(gain / inputs), (units, inputs)) for inputs, units in self.layers]
        draws[0], draws[-1] = scale * draws[0], scale * draws[-1]
        layers = self.join([(weights, np.zeros(len(weights))) for weights in draws])
        return np.concatenate([generator.normal(0, 0.1, self.groups * self.factors).astype(np.float32), layers])

    def join(self, layers: list[tuple[np.ndarray, np.ndarray]]) -> Floats32:
        """The flat parameters, from each layer's (units, inputs) matrix and bias vector, as PyTorch keeps them."""
        return np.concatenate([np.column_stack(layer).ravel() for layer in layers]).astype(np.float32)

    def split(self, parameters: Floats32) -> list[tuple[Floats32, Floats32]]:
        ends = np.cumsum([(inputs + 1) * units for inputs, units in self.layers])
        blocks = (
            flat.reshape(units, -1)
            for flat, (_, units) in zip(np.split(parameters, ends[:-1]), self.layers, strict=True)
        )
        return [(block[:, :-1].copy(), block[:, -1].copy()) for block in blocks]

    def kernel(self, threads: int | None) -> _core.Network:
        kernel = _core.Network(self.inputs, list(self.hidden), self.activation, simd_level(), thread_count(threads))
        return kernel.with_factors(self.groups, self.factors) if self.factors else kernel

    def predict(self, parameters: Floats32, inputs: np.ndarray, threads: int | None = 1) -> Floats32:
        return self.kernel(threads).predict(parameters, np.ascontiguousarray(inputs, np.float32))
