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
from volcli.api.data import open_dataset
from volcli.core.machine import simd_level, thread_count
from volcli.models.fitting import Problem
from volcli.models.mlp.training import prepare
from volcli.store.series import history_of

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


def share_of_peak(spec: TrainSpec, taken: float, threads: int, simd: str) -> str:
    """Only the layers' multiply-adds count, and not the activations."""
    products = [inputs * units for inputs, units in spec.network(22).layers]
    operations = 2 * (spec.epochs or 0) * (80_000 * (3 * sum(products) - products[0]) + 20_000 * sum(products))
    return f"{operations / taken / fma_peak(simd, threads):.0%}"


def fit_timer(spec: TrainSpec, threads: int, simd: str) -> Callable[[], float]:
    def fit_seconds() -> float:
        with patch.dict(os.environ, VOLCLI_SIMD=simd):
            return volcli.train(spec, threads=threads).fit_seconds or 0

    return fit_seconds


def report(name: str, spec: TrainSpec, ours: float, theirs: float, threads: int, simd: str) -> None:
    row(name, ours, theirs, f"{theirs / ours:.1f}x", share_of_peak(spec, ours, threads, simd))


def classic_contest(problem: Problem, threads: int) -> None:
    """It has many rounds, since JAX has spells at half its speed, which would flatter volcli."""
    job, best = (problem, CLASSIC.network(22), CLASSIC.schedules()[0]), (threads, simd_level())
    others = {"on one thread; JAX keeps all": (1, simd_level())}
    if "avx2" in _core.simd_levels()[1:]:
        others["with AVX2 forced; JAX is not"] = (threads, "avx2")
    torch, jax, *times, ours = best_of(
        timer(peers.torch_training(*job)),
        timer(peers.jax_training(*job)),
        *(fit_timer(CLASSIC, *setting) for setting in (*others.values(), best)),
        rounds=15,
    )
    report("16x16x16 tanh, the classic job", CLASSIC, ours, jax, *best)
    report("the same, against PyTorch", CLASSIC, ours, torch, *best)
    for (name, setting), taken in zip(others.items(), times, strict=True):
        report(f"the same {name}", CLASSIC, taken, jax, *setting)


def main() -> None:
    threads, simd = thread_count(), simd_level()
    prepared = prepare(history_of(open_dataset()), CLASSIC, threads)
    problem, network = prepared.problem(0), prepared.network(CLASSIC)
    table("Training on 80,000 x 22: `fit_seconds`", "Job", "volcli, s", "Peer, s", "Ratio", "Share of FMA peak")
    classic_contest(problem, threads)
    for spec in OTHERS:
        peer = timer(peers.jax_training(problem, spec.network(22), spec.schedules()[0]))
        name = f"{spec.arch} {spec.act}, batch {spec.batch}, {spec.epochs} epochs"
        report(name, spec, *best_of(fit_timer(spec, threads, simd), peer, rounds=5), threads, simd)

    table("Prediction, 16x16x16 tanh", "Rows", "volcli, ms", "JAX, ms", "Ratio")
    parameters = network.first_parameters(np.random.default_rng(0))
    for count in (2_000, 100_000, 1_000_000):
        inputs = np.random.default_rng(0).standard_normal((count, 22), np.float32)
        ours, theirs = best_of(
            timer(lambda inputs=inputs: network.predict(parameters, inputs, threads)),
            timer(peers.jax_prediction(network, inputs)),
            rounds=100,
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
