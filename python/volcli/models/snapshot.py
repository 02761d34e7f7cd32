"""A small network fitted to one day's quotes alone."""

import math
from dataclasses import dataclass

import numpy as np

from volcli.core.units import Floats
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Fit, Surface
from volcli.models.coordinates import LogRatio, network_inputs
from volcli.models.fitting import Problem, Rows, fit_networks
from volcli.models.interface import ModelOptions
from volcli.models.network import Network, Schedule, parse_arch

_STEPS, _BATCH = 6000, 256
_OUTPUT = LogRatio(0.3)


@dataclass(frozen=True)
class DayNetwork:
    options: ModelOptions

    def calibrate(self, day: Snapshot) -> Surface:
        vols = day.column("iv")
        level = float(np.median(vols))
        inputs = network_inputs(day.column("k"), day.column("tau"), level)
        rows = Rows.of(inputs, _OUTPUT.targets(level, vols), vols / level)
        network = Network(inputs.shape[1], parse_arch(self.options.arch or "16x16x16"), self.options.act or "tanh")
        epochs = min(math.ceil(_STEPS / math.ceil(len(vols) / _BATCH)), 2000)
        schedule = Schedule(epochs, _BATCH, 0.01, 0.0, weight_decay=0.003, huber_threshold=0.1, seed=self.options.seed)
        [parameters] = fit_networks(Problem(rows), network, [schedule], 1).members

        def iv(k: Floats, tau: Floats) -> Floats:
            return _OUTPUT.vols(level, network.predict(parameters, network_inputs(k, tau, level)))

        return Fit(iv, {"arch": network.arch, "act": network.activation, "weights": network.size})
