"""A small network fitted to one snapshot's quotes alone."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from volcli.core.checks import one_of
from volcli.core.units import Floats, Floats32
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.fitting import Problem, Rows, fit_networks
from volcli.models.grid import network_inputs
from volcli.models.network import ACTIVATIONS, LogRatio, Network, Schedule, parse_arch
from volcli.models.protocol import Model

_STEPS, _BATCH = 6000, 256
_OUTPUT = LogRatio(0.3)


@dataclass(frozen=True)
class NetworkShape:
    """The vols that a network gives, around a level."""

    network: Network
    weights: Floats32
    level: float

    def __call__(self, k: Floats, tau: Floats) -> Floats:
        return _OUTPUT.vols(self.level, self.network.predict(self.weights, network_inputs(k, tau, self.level)))


@dataclass(frozen=True)
class DayNetwork(Model):
    """A network that is trained afresh on each snapshot, and so needs many quotes."""

    name = "snapshot"
    arch: str = "16x16x16"
    act: str = "tanh"
    seed: int = 0

    def checked(self) -> Self:
        parse_arch(self.arch)
        return replace(self, act=one_of("act", self.act, ACTIVATIONS))

    def calibrate(self, snapshot: Snapshot) -> Surface:
        vols = snapshot.column("iv")
        level = float(np.median(vols))
        inputs = network_inputs(snapshot.column("k"), snapshot.column("tau"), level)
        rows = Rows.of(inputs, _OUTPUT.targets(level, vols), vols / level)
        network = Network(inputs.shape[1], parse_arch(self.arch), self.act)
        epochs = min(math.ceil(_STEPS / math.ceil(len(vols) / _BATCH)), 2000)
        schedule = Schedule(epochs, _BATCH, 0.01, 0.0, weight_decay=0.003, huber_threshold=0.1, seed=self.seed)
        [weights] = fit_networks(Problem(rows), network, [schedule], 1).members
        about = {"arch": network.arch, "act": network.activation, "weights": network.size}
        return Surface.of(snapshot, NetworkShape(network, weights, level), about)
