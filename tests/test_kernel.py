"""The training kernel against JAX. Its gradients are checked by finite differences in the Rust tests."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from volcli import _core
from volcli.models.fitting import Problem, Rows, fit_networks
from volcli.models.network import Network, Schedule

ACTIVATIONS = {"relu": jax.nn.relu, "tanh": jnp.tanh, "softplus": jax.nn.softplus}


def forward(layers, rows, activation):
    for weights, bias in layers[:-1]:
        rows = ACTIVATIONS[activation](rows @ weights.T + bias)
    return (rows @ layers[-1][0].T + layers[-1][1])[:, 0]


def adam(parameters, loss, steps, rate=0.01):
    first = second = jax.tree.map(jnp.zeros_like, parameters)
    gradient = jax.jit(jax.grad(loss))
    for step in range(1, steps + 1):
        slopes = gradient(parameters)
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, slopes)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, slopes)
        parameters = jax.tree.map(
            lambda p, m, v, t=step: p - rate * m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8),
            parameters,
            first,
            second,
        )
    return parameters


def soap(network, parameters, loss, steps, rate=0.01):
    """The paper's algorithm in double precision, with the core's start, samples, carried moments and look ahead."""
    gradient = jax.jit(jax.grad(loss))
    weights = [np.column_stack(layer).astype(np.float64) for layer in network.split(parameters)]
    first, second = ([np.zeros_like(layer) for layer in weights] for _ in range(2))
    bases = [[np.eye(size) for size in layer.shape] for layer in weights]
    covariances = [[0.0, 0.0] for _ in weights]
    for step in range(1, steps + 1):
        for at, pair in enumerate(gradient([(layer[:, :-1], layer[:, -1]) for layer in weights])):
            slopes = np.column_stack(pair).astype(np.float64)
            for side, product in enumerate((slopes @ slopes.T, slopes.T @ slopes)):
                if step <= 20 or step % 4 == 0:
                    covariances[at][side] = 0.96 * covariances[at][side] + 0.04 * product
                if step in (10, 20, 31):
                    old, covariance = bases[at][side], covariances[at][side]
                    image = covariance @ old + 1e-6 * np.trace(covariance) * old
                    bases[at][side] = np.linalg.qr(image[:, np.argsort(-(old * image).sum(axis=0))])[0]
                    cosines = (bases[at][side].T @ old) ** 2
                    second[at] = second[at] @ cosines.T if side else cosines @ second[at]
            left, right = bases[at]
            first[at] = 0.9 * first[at] + 0.1 * slopes
            second[at] = 0.95 * second[at] + 0.05 * (left.T @ slopes @ right) ** 2
            ahead = 0.9 * first[at] + 0.1 * slopes
            direction = left.T @ ahead @ right / (np.sqrt(second[at] / (1 - 0.95**step)) + 1e-8)
            weights[at] -= rate / (1 - 0.9 ** (step + 1)) * left @ direction @ right.T
    return np.concatenate([layer.ravel() for layer in weights])


def problem(network, rows, width=None):
    generator = np.random.default_rng(rows)
    inputs = generator.standard_normal((rows, width or network.inputs)).astype(np.float32)
    weights = generator.uniform(0, 2, rows).astype(np.float32)
    return network.first_parameters(generator), inputs, np.sin(inputs[:, 0] * inputs[:, 1]), weights


def train(network, start, samples, epochs, batch, threads=2, seed=0, optimiser="adam", mixed_precision=False):
    schedule = Schedule(epochs, batch, 0.01, 0.01, seed=seed, optimiser=optimiser)
    packed = Rows(*samples).packed(mixed_precision=mixed_precision)
    return network.kernel(threads).train(start, packed, None, schedule, _core.Monitor())


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("inputs", "hidden", "rows"), [(22, (16, 16, 16), 1001), (5, (23, 7, 3), 333), (17, (33,), 4099)]
)
def test_twenty_adam_steps_agree_with_jax_at_every_simd_level(monkeypatch, activation, inputs, hidden, rows):
    network = Network(inputs, hidden, activation)
    start, x, y, weights = problem(network, rows)
    expected = adam(
        network.split(start), lambda layers: jnp.mean(weights * (forward(layers, x, activation) - y) ** 2), 20
    )
    assert np.abs(network.join(expected) - start).max() > 0.1
    for level in _core.simd_levels():
        monkeypatch.setenv("VOLCLI_SIMD", level)
        found = train(network, start, (x, y, weights), epochs=20, batch=rows)
        # Without fused multiply-adds a row can round to the other side of a kink, and Adam magnifies that.
        tolerance = 1e-2 if (activation, level) == ("relu", "sse2") else 1e-4
        np.testing.assert_allclose(found, network.join(expected), atol=tolerance, err_msg=level)
        np.testing.assert_allclose(network.predict(found, x), forward(network.split(found), x, activation), atol=1e-5)


@pytest.mark.parametrize(("inputs", "hidden"), [(7, (6, 5)), (12, (16,))])
def test_soap_steps_through_three_renewals_agree_with_numpy(inputs, hidden):
    network = Network(inputs, hidden, "tanh")
    start, x, y, weights = problem(network, 1001)
    expected = soap(network, start, lambda layers: jnp.mean(weights * (forward(layers, x, "tanh") - y) ** 2), 33)
    found = train(network, start, (x, y, weights), epochs=33, batch=1001, optimiser="soap")
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert np.abs(train(network, start, (x, y, weights), epochs=33, batch=1001) - expected).max() > 0.03


def test_soap_gets_further_than_adam_in_as_many_epochs():
    network = Network(6, (16, 16, 16), "tanh")
    start, x, y, weights = problem(network, 20_000)

    def error(epochs, optimiser):
        trained = train(network, start, (x, y, weights), epochs, 1024, optimiser=optimiser)
        return np.mean((network.predict(trained, x) - y) ** 2)

    assert error(30, "soap") < error(30, "adam") / 2


def test_a_short_last_batch_is_a_step_of_its_own():
    """With equal rows the order cannot matter, so three batches an epoch are three plain steps."""
    network = Network(3, (5,), "tanh")
    start, x, y, _ = problem(network, 1)
    expected = adam(network.split(start), lambda layers: jnp.mean((forward(layers, x, "tanh") - y) ** 2), 6)
    found = train(
        network, start, (np.repeat(x, 700, axis=0), np.repeat(y, 700), np.ones(700, np.float32)), epochs=2, batch=300
    )
    np.testing.assert_allclose(found, network.join(expected), atol=1e-5)


def test_a_decoder_and_its_factors_train_as_in_jax():
    network = Network(9, (11, 6), "tanh", groups=13, factors=5)
    start, x, y, weights = problem(network, 900, width=4)
    group = np.arange(900) % 13

    def loss(both):
        return jnp.mean(weights * (forward(both[1], jnp.hstack([x, both[0][group]]), "tanh") - y) ** 2)

    factors, layers = adam((start[:65].reshape(13, 5), network.split(start[65:])), loss, 20)
    found = train(network, start, (np.column_stack([x, group]).astype(np.float32), y, weights), epochs=20, batch=900)
    np.testing.assert_allclose(found, np.concatenate([np.ravel(factors), network.join(layers)]), atol=1e-4)


@pytest.mark.parametrize("mixed_precision", [False, True])
@pytest.mark.parametrize("optimiser", ["adam", "soap"])
def test_the_seed_and_not_the_thread_count_decides_the_weights(optimiser, mixed_precision):
    network = Network(22, (16, 16, 16), "tanh")
    start, *samples = problem(network, 20_001)
    trained = partial(train, network, start, samples, 5, 8192, optimiser=optimiser, mixed_precision=mixed_precision)
    alone = trained(threads=1)
    assert np.array_equal(alone, trained(threads=2))
    assert not np.array_equal(alone, trained(seed=1))


@pytest.mark.parametrize("optimiser", ["adam", "soap"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_mixed_precision_trains_as_well_and_reports_the_error_of_the_stored_weights(activation, optimiser):
    network = Network(7, (17, 9), activation)
    _, x, y, weights = problem(network, 12_001)
    y += np.random.default_rng(1).normal(0, 0.2, len(y)).astype(np.float32)
    training, validation = (Rows(x[part], y[part], weights[part]) for part in (slice(9001), slice(9001, None)))
    schedules = [Schedule(30, 256, 0.01, 0.0, seed=seed, optimiser=optimiser) for seed in range(3)]

    def error(mixed_precision):
        epochs, job = [], Problem(training, validation, mixed_precision=mixed_precision)
        members = fit_networks(job, network, schedules, 1, epochs.extend).members
        misses = np.array([network.predict(member, validation.inputs) - validation.targets for member in members])
        assert epochs[-1].validation == pytest.approx(np.sqrt(np.mean(validation.weights * misses**2)), rel=1e-5)
        return epochs[-1].validation

    assert error(mixed_precision=True) == pytest.approx(error(mixed_precision=False), rel=0.03)


def test_any_other_instruction_set_trains_in_single_precision(monkeypatch):
    network = Network(9, (8,), "tanh")
    start, *samples = problem(network, 500)
    for level in _core.simd_levels():
        monkeypatch.setenv("VOLCLI_SIMD", level)
        single, mixed = (train(network, start, samples, 2, 100, mixed_precision=flag) for flag in (False, True))
        assert np.array_equal(single, mixed) == (level != "avx512bf16")


def test_wrong_arrays_are_errors_and_not_panics():
    network = Network(3, (4,), "relu")
    start, x, y, weights = problem(network, 10)
    for call in (
        lambda: network.kernel(1).predict(start, np.asfortranarray(x)),
        lambda: network.predict(start[1:], x),
        lambda: network.predict(start, x[:, :2]),
        lambda: _core.Samples(x, y[1:], weights),
        lambda: _core.Samples(x * np.float32("nan"), y, weights),
        lambda: network.kernel(1).solve_factors(start, (x, np.ones(10), np.ones(10)), (np.ones(0), np.ones((1, 1)))),
    ):
        with pytest.raises(ValueError, match=r"\w"):
            call()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_row_that_is_not_finite_predicts_nan(activation):
    network = Network(5, (7,), activation)
    start, x, _, _ = problem(network, 700)
    x[3, 4], x[300, 0], x[699, 2] = np.nan, np.inf, -np.inf
    assert list(np.flatnonzero(np.isnan(network.predict(start, x)))) == [3, 300, 699]
