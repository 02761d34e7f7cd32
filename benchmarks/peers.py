"""The same jobs in JAX, PyTorch and QuantLib, each at its best: compiled, warm and in single precision."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import QuantLib as ql

from benchmarks.measuring import seconds
from volcli.models.fitting import Problem
from volcli.models.network import Network, Schedule

Layers = list[tuple[Any, Any]]
_ACTIVATIONS = {"relu": jax.nn.relu, "tanh": jnp.tanh, "softplus": jax.nn.softplus}


def _layers(network: Network) -> Layers:
    return [
        (jnp.asarray(weights.T), jnp.asarray(bias))
        for weights, bias in network.split(network.first_parameters(np.random.default_rng(0)))
    ]


def _forward(layers: Layers, rows: jax.Array, activation: str) -> jax.Array:
    for weights, bias in layers[:-1]:
        rows = _ACTIVATIONS[activation](rows @ weights + bias)
    return rows @ layers[-1][0] + layers[-1][1]


def jax_prediction(network: Network, inputs: np.ndarray) -> Callable[[], object]:
    layers, rows, forward = (
        _layers(network),
        jnp.asarray(inputs),
        jax.jit(lambda layers, rows: _forward(layers, rows, network.activation)),
    )
    forward(layers, rows)
    return lambda: forward(layers, rows).block_until_ready()


def jax_training(problem: Problem, network: Network, schedule: Schedule) -> Callable[[], object]:
    """Each epoch is one compiled scan over equal batches, which spares JAX a ragged one."""
    assert problem.validation
    x, y, check_x, check_y = (
        jnp.asarray(array)
        for rows in (problem.training, problem.validation)
        for array in (rows.inputs, rows.targets[:, None])
    )
    steps, first = -(-len(x) // schedule.batch), _layers(network)

    def loss(layers: Layers, rows: jax.Array, targets: jax.Array) -> jax.Array:
        return jnp.mean((_forward(layers, rows, network.activation) - targets) ** 2)

    @jax.jit
    def epoch(state: tuple, order: jax.Array, x: jax.Array, y: jax.Array) -> tuple:
        def step(state: tuple, batch: jax.Array) -> tuple:
            layers, means, squares, count = state
            slopes, count = jax.grad(loss)(layers, x[batch], y[batch]), count + 1
            means = jax.tree.map(lambda mean, slope: 0.9 * mean + 0.1 * slope, means, slopes)
            squares = jax.tree.map(lambda square, slope: 0.999 * square + 0.001 * slope**2, squares, slopes)

            def moved(value: jax.Array, mean: jax.Array, square: jax.Array) -> jax.Array:
                return value - schedule.rate * mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)

            return (jax.tree.map(moved, layers, means, squares), means, squares, count), None

        state, _ = jax.lax.scan(step, state, order)
        return state, loss(state[0], check_x, check_y)

    def train(epochs: int = schedule.epochs) -> float:
        zeros, generator = jax.tree.map(jnp.zeros_like, first), np.random.default_rng(0)
        state = (first, zeros, zeros, jnp.float32(0))
        for _ in range(epochs):
            state, error = epoch(
                state, generator.permutation(len(x))[: len(x) // steps * steps].reshape(steps, -1), x, y
            )
        return float(error)

    train(2)
    return train


def torch_training(problem: Problem, network: Network, schedule: Schedule) -> Callable[[], object]:
    import torch

    assert problem.validation
    x, y, check_x, check_y = (
        torch.from_numpy(array)
        for rows in (problem.training, problem.validation)
        for array in (rows.inputs, rows.targets[:, None])
    )

    def train() -> float:
        parts = [
            part
            for pair in pairwise([network.inputs, *network.hidden, 1])
            for part in (torch.nn.Linear(*pair), torch.nn.Tanh())
        ]
        model = torch.nn.Sequential(*parts[:-1])
        adam = torch.optim.Adam(model.parameters(), schedule.rate, fused=True)
        for _ in range(schedule.epochs):
            for batch in torch.randperm(len(x)).split(schedule.batch):
                adam.zero_grad()
                torch.nn.functional.mse_loss(model(x.index_select(0, batch)), y.index_select(0, batch)).backward()
                adam.step()
            with torch.no_grad():
                error = torch.nn.functional.mse_loss(model(check_x), check_y)
        return float(error)

    return train


def quantlib_heston(quotes: pl.DataFrame) -> tuple[float, float]:
    """Seconds and RMSE of a calibration in implied vol, on a forward of 100 and zero rates."""
    flat = ql.YieldTermStructureHandle(ql.FlatForward(ql.Settings.instance().evaluationDate, 0.0, ql.Actual365Fixed()))
    model = ql.HestonModel(ql.HestonProcess(flat, flat, ql.QuoteHandle(ql.SimpleQuote(100)), 0.03, 2, 0.04, 0.6, -0.7))
    engine, helpers = ql.AnalyticHestonEngine(model), []
    for strike, forward, tau, vol in quotes.select("strike", "forward", "tau", "iv").rows():
        term, quote = ql.Period(round(365 * tau), ql.Days), ql.QuoteHandle(ql.SimpleQuote(vol))
        helpers.append(
            ql.HestonModelHelper(
                term,
                ql.NullCalendar(),
                100,
                100 * strike / forward,
                quote,
                flat,
                flat,
                ql.BlackCalibrationHelper.ImpliedVolError,
            )
        )
        helpers[-1].setPricingEngine(engine)
    taken = seconds(
        lambda: model.calibrate(helpers, ql.LevenbergMarquardt(), ql.EndCriteria(400, 40, 1e-8, 1e-8, 1e-8))
    )
    return taken, 100 * float(np.sqrt(np.mean([helper.calibrationError() ** 2 for helper in helpers])))
