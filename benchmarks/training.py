"""The training kernel beside JAX and PyTorch."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np

import volcli
from benchmarks import peers
from benchmarks.measuring import best_of, row, seconds, table, timer
from volcli import TrainSpec, _core
from volcli.api.datasets import open_dataset
from volcli.domain.machine import simd_level, thread_count
from volcli.models.fitting import Problem
from volcli.models.mlp.preparation import prepare
from volcli.models.network import Network, Schedule

Rival = Callable[[Problem, Network, Schedule], Callable[[], object]]
CLASSIC = TrainSpec(recipe="classic", split="random").completed()
OTHERS = [
    *(replace(CLASSIC, act=act) for act in ("relu", "softplus")),
    *(replace(CLASSIC, arch=arch) for arch in ("4x4", "24x12x7")),
    replace(CLASSIC, arch="40x40", epochs=40),
    *(
        replace(CLASSIC, arch=arch, batch=batch, epochs=40)
        for arch, batch in (("16x16x16", 256), ("4x4", 256), ("40x40", 256), ("24x12x7", 1000))
    ),
    replace(CLASSIC, arch="128x128", epochs=20),
]


@cache
def fma_peak(simd: str, threads: int) -> float:
    """The best of many tries, as one that is disturbed would flatter the kernel."""
    return max(_core.fma_peak(simd, threads) for _ in range(50))


def share_of_peak(network: Network, spec: TrainSpec, taken: float, threads: int) -> str:
    """Only the layers' multiply-adds count, and not the activations."""
    products = [inputs * units for inputs, units in network.layers]
    operations = 2 * (spec.epochs or 0) * (80_000 * (3 * sum(products) - products[0]) + 20_000 * sum(products))
    return f"{operations / taken / fma_peak(simd_level(), threads):.0%}"


def contest(name: str, spec: TrainSpec, problem: Problem, threads: int, rival: Rival = peers.jax_training) -> None:
    network = Network(22, tuple(map(int, spec.arch.split("x"))), spec.act)
    peer = timer(rival(problem, network, spec.schedules()[0]))
    ours, theirs = best_of(
        lambda: volcli.train(spec, threads=threads).fit_seconds or 0, peer, rounds=5 if spec == CLASSIC else 3
    )
    row(name, ours, theirs, f"{theirs / ours:.1f}x", share_of_peak(network, spec, ours, threads))


def main() -> None:
    threads = thread_count()
    prepared = prepare(open_dataset(), CLASSIC, threads)
    problem, network = prepared.problem(0), prepared.network(CLASSIC)
    table("Training on 80,000 x 22: `fit_seconds`", "Job", "volcli, s", "Peer, s", "Ratio", "Share of FMA peak")
    contest("16x16x16 tanh, the classic job", CLASSIC, problem, threads)
    contest("the same, against PyTorch", CLASSIC, problem, threads, peers.torch_training)
    contest("the same on one thread; JAX keeps all", CLASSIC, problem, 1)
    if "avx2" in _core.simd_levels()[1:]:
        with patch.dict(os.environ, VOLCLI_SIMD="avx2"):
            contest("the same with AVX2 forced; JAX is not", CLASSIC, problem, threads)
    for spec in OTHERS:
        contest(f"{spec.arch} {spec.act}, batch {spec.batch}, {spec.epochs} epochs", spec, problem, threads)

    table("Prediction, 16x16x16 tanh", "Rows", "volcli, ms", "JAX, ms", "Ratio")
    parameters = network.first_parameters(np.random.default_rng(0))
    for count in (2_000, 100_000, 1_000_000):
        inputs = np.random.default_rng(0).standard_normal((count, 22), np.float32)
        ours, theirs = best_of(
            timer(lambda inputs=inputs: network.predict(parameters, inputs)),
            timer(peers.jax_prediction(network, inputs)),
            rounds=20,
        )
        row(f"{count:,}", 1000 * ours, 1000 * theirs, f"{theirs / ours:.1f}x")

    table(
        "A whole sweep of three activations and two seeds, beside only its fits in JAX",
        "Shapes",
        "volcli, s",
        "JAX, s",
        "Ratio",
        "Cores busy",
    )
    for archs in (("4x4", "16x16x16", "24x12x7"), volcli.Grid().archs):
        volcli.remove_runs(volcli.list_runs().runs["run"].to_list())
        grid, busy = volcli.Grid(archs, splits=["random"], seeds=2), sum(os.times()[:2])
        ours = seconds(lambda grid=grid: volcli.sweep(grid))
        cores = (sum(os.times()[:2]) - busy) / ours
        fits = (
            peers.jax_training(problem, prepared.network(spec), spec.schedules()[0])
            for spec in replace(grid, seeds=1).specs(TrainSpec())
        )
        theirs = grid.seeds * sum(map(seconds, fits))
        row(", ".join(archs), ours, theirs, f"{theirs / ours:.1f}x", f"{cores:.1f}")
