"""The training job in JAX and PyTorch. JAX is compiled, warm, and in whichever of its forms is fastest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from benchmarks.measuring import best_of, timer
from volcli.models.fitting import Problem
from volcli.models.network import Network, Schedule

Layers = list[tuple[Any, Any]]
"""Each layer's weights, a row for each unit, and its biases."""
Training = Callable[[int, int], float]
"""A job that trains for some epochs from a seed, and returns the validation error."""
_ACTIVATIONS = {"relu": jax.nn.relu, "tanh": jnp.tanh, "softplus": jax.nn.softplus}


@jax.custom_vjp
def _rounded_product(left: jax.Array, right: jax.Array) -> jax.Array:
    """A product of bfloat16 factors, summed in single precision. So are those of its gradient."""
    return jnp.matmul(left.astype(jnp.bfloat16), right.astype(jnp.bfloat16), preferred_element_type=jnp.float32)


_rounded_product.defvjp(
    lambda left, right: (_rounded_product(left, right), (left, right)),
    lambda factors, errors: (_rounded_product(errors, factors[1].T), _rounded_product(factors[0].T, errors)),
)


@dataclass(frozen=True)
class Form:
    """A way to write a network in JAX. Which is fastest depends on the shape and on the processor."""

    samples_in: str
    precision: str

    def __str__(self) -> str:
        return f"{self.samples_in}, {self.precision}"

    def outputs(self, layers: Layers, rows: jax.Array, activation: str) -> jax.Array:
        product = _rounded_product if self.precision == "bf16" else jnp.matmul
        values = rows if self.samples_in == "rows" else rows.T
        for depth, (weights, bias) in enumerate(layers):
            values = _ACTIVATIONS[activation](values) if depth else values
            if self.samples_in == "rows":
                values = product(values, weights.T) + bias
            else:
                values = product(weights, values) + bias[:, None]
        return values.ravel()


FORMS = [Form(samples_in, precision) for samples_in in ("rows", "columns") for precision in ("f32", "bf16")]


def _first_layers(network: Network, seed: int = 0, scale: float = 1.0) -> Layers:
    return network.split(network.first_parameters(np.random.default_rng(seed), scale))


def _moments(moments: tuple, slopes: jax.Array, count: jax.Array, decay: float) -> tuple[tuple, jax.Array]:
    """Adam's two moments after a step, and the divisor of its direction. `decay` is that of the second."""
    first, second = 0.9 * moments[0] + 0.1 * slopes, decay * moments[1] + (1 - decay) * slopes**2
    return (first, second), jnp.sqrt(second / (1 - decay**count)) + 1e-8


@dataclass(frozen=True)
class Adam:
    """Adam on one flat vector, which takes the fewest operations."""

    second_decay: float = 0.999

    def start(self, layers: Layers) -> tuple:
        return (jnp.zeros_like(ravel_pytree(layers)[0]),) * 2

    def step(self, moments: tuple, gradient: Layers, count: jax.Array) -> tuple[tuple, Layers]:
        slopes, as_layers = ravel_pytree(gradient)
        moments, size = _moments(moments, slopes, count, self.second_decay)
        return moments, as_layers(moments[0] / (1 - 0.9**count) / size)


class Soap:
    """SOAP as the core has it. A layer's state is its moments, and each side's covariance and basis."""

    def start(self, layers: Layers) -> tuple:
        def block(shape: tuple[int, int]) -> tuple:
            return (jnp.zeros(shape),) * 2, [jnp.zeros((n, n)) for n in shape], [jnp.eye(n) for n in shape]

        return [block((len(weights), weights.shape[1] + 1)) for weights, _ in layers], jnp.float32(10)

    def step(self, state: tuple, gradient: Layers, count: jax.Array) -> tuple[tuple, Layers]:
        (blocks, due), slopes = state, [jnp.column_stack(layer) for layer in gradient]
        blocks = jax.lax.cond(
            (count <= 20) | (count % 4 == 0),
            lambda: [
                (moments, [0.96 * units + slope @ slope.T, 0.96 * inputs + slope.T @ slope], bases)
                for (moments, (units, inputs), bases), slope in zip(blocks, slopes, strict=True)
            ],
            lambda: blocks,
        )
        blocks, due = jax.lax.cond(
            count == due,
            lambda: ([self._renewed(*block) for block in blocks], due + 10 + count // 16),
            lambda: (blocks, due),
        )
        stepped, directions = [], []
        for (before, covariances, (left, right)), slope in zip(blocks, slopes, strict=True):
            rotated = left.T @ slope @ right
            moments, size = _moments(before, rotated, count, 0.95)
            direction = left @ ((0.9 * moments[0] + 0.1 * rotated) / (1 - 0.9 ** (count + 1)) / size) @ right.T
            stepped.append((moments, covariances, [left, right]))
            directions.append((direction[:, :-1], direction[:, -1]))
        return (stepped, due), directions

    def _renewed(self, moments: tuple, covariances: list, bases: list) -> tuple:
        def iterated(covariance: jax.Array, basis: jax.Array) -> jax.Array:
            image = covariance @ basis / jnp.trace(covariance) + 1e-6 * basis
            return jnp.linalg.qr(image[:, jnp.argsort(-(basis * image).sum(axis=0))])[0]

        renewed = list(map(iterated, covariances, bases))
        left, right = (new.T @ old for new, old in zip(renewed, bases, strict=True))
        return (left @ moments[0] @ right.T, left**2 @ moments[1] @ (right**2).T), covariances, renewed


def jax_training(
    problem: Problem, network: Network, schedule: Schedule, optimiser: Adam | Soap, form: Form
) -> Training:
    """The job with each epoch as one compiled scan. Its batches are equal, which spares JAX a ragged one."""
    assert problem.validation
    data = [
        jnp.asarray(array) for rows in (problem.training, problem.validation) for array in (rows.inputs, rows.targets)
    ]
    count = len(data[0])
    steps = -(-count // schedule.batch)

    def loss(layers: Layers, rows: jax.Array, targets: jax.Array) -> jax.Array:
        return jnp.mean((form.outputs(layers, rows, network.activation) - targets) ** 2)

    @jax.jit
    def epoch(
        state: tuple, order: jax.Array, all_steps: float, x: jax.Array, y: jax.Array, *held_out: jax.Array
    ) -> tuple:
        def step(state: tuple, batch: jax.Array) -> tuple:
            layers, memory, done = state
            memory, direction = optimiser.step(memory, jax.grad(loss)(layers, x[batch], y[batch]), done + 1)
            rate: Any = schedule.rate
            if schedule.final_rate != schedule.rate:
                rate += (schedule.final_rate - schedule.rate) * (1 - jnp.cos(jnp.pi * done / all_steps)) / 2
            return (jax.tree.map(lambda value, way: value - rate * way, layers, direction), memory, done + 1), None

        state, _ = jax.lax.scan(step, state, order)
        return state, loss(state[0], *held_out)

    memory = optimiser.start(_first_layers(network))

    def train(epochs: int, seed: int) -> float:
        state = (_first_layers(network, seed, schedule.first_scale), memory, np.float32(0))
        generator = np.random.default_rng(seed)
        for _ in range(epochs):
            order = generator.permutation(count)[: count // steps * steps].reshape(steps, -1)
            state, squares = epoch(state, order, float(epochs * steps), *data)
        return problem.error_scale * float(squares) ** 0.5

    train(2, 0)
    return train


def fastest_jax_training(
    problem: Problem, network: Network, schedule: Schedule, optimiser: Adam | Soap
) -> tuple[Training, Form]:
    """The job in the form that wins a short trial."""
    jobs = [jax_training(problem, network, schedule, optimiser, form) for form in FORMS]
    times = best_of(*(timer(partial(job, 3, 0)) for job in jobs), rounds=5)
    return jobs[np.argmin(times)], FORMS[np.argmin(times)]


def jax_predictions(network: Network, inputs: np.ndarray) -> list[Callable[[], object]]:
    """A job for each form in single precision, which is what volcli predicts in."""
    layers, rows = jax.device_put((_first_layers(network), inputs))
    compiled = (
        jax.jit(partial(form.outputs, activation=network.activation)) for form in FORMS if form.precision == "f32"
    )
    return [lambda outputs=outputs: outputs(layers, rows).block_until_ready() for outputs in compiled]


def eager_torch_training(problem: Problem, network: Network, schedule: Schedule) -> Callable[[], object]:
    """The job in PyTorch with tanh and fused Adam, and not compiled."""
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
