"""The training kernel beside JAX and PyTorch: on the same work, and in time to the same error."""

import itertools
import math
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from unittest.mock import patch

import numpy as np

import volcli
from benchmarks import peers
from benchmarks.measuring import REAL_DATA, beside, best_of, has_real_data, row, seconds, table, timer
from volcli import ImportOptions, TrainSpec, _core
from volcli.api.data import open_dataset
from volcli.core.machine import simd_level, thread_count
from volcli.models.fitting import Epoch, Problem, fit_networks
from volcli.models.mlp.plugin import Mlp
from volcli.models.mlp.training import prepare
from volcli.models.network import Network, Schedule
from volcli.store.histories import history_of

CLASSIC = TrainSpec(recipe="classic", split="random").completed()
NETWORK = CLASSIC.network(22)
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
TUNED = {
    "adam": [(128, 0.007, 22), (256, 0.012, 26), (512, 0.016, 33), (1024, 0.02, 48)],
    "soap": [(256, 0.012, 5), (512, 0.018, 6), (1024, 0.03, 8), (2048, 0.03, 12)],
}
"""For each batch: the best rate of a grid search, and epochs just too few to reach the goal with it."""
GOAL, SEEDS = 1.0, 5


def classic_problem(data: str | None = None, since: str | None = None) -> Problem:
    return prepare(history_of(open_dataset(data)), replace(CLASSIC, since=since).completed(), thread_count()).problem(0)


def fit_timer(problem: Problem, spec: TrainSpec, threads: int | None = None) -> Callable[[], float]:
    """A job that returns what `train` reports as `fit_seconds`."""
    return lambda: fit_networks(problem, spec.network(22), spec.schedules(), thread_count(threads)).seconds


def jax_timer(problem: Problem, spec: TrainSpec) -> tuple[Callable[[], float], peers.Form]:
    [schedule] = spec.schedules()
    job, form = peers.fastest_jax_training(problem, spec.network(22), schedule, peers.Adam())
    return timer(partial(job, schedule.epochs, 0)), form


def contest(problem: Problem, spec: TrainSpec, rounds: int = 15) -> tuple[float, float, peers.Form]:
    """Our seconds, JAX's, and its form."""
    peer, form = jax_timer(problem, spec)
    ours, theirs = best_of(fit_timer(problem, spec), peer, rounds=rounds)
    return ours, theirs, form


def on_avx2(problem: Problem, xla_flags: str) -> tuple[float, float, peers.Form]:
    """The classic contest in a process of its own, since XLA reads its flags as it starts."""
    held = {"VOLCLI_SIMD": "avx2", "XLA_FLAGS": xla_flags, "ONEDNN_MAX_CPU_ISA": "AVX2"}
    with patch.dict(os.environ, held), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(contest, problem, CLASSIC).result()


def report(name: str, ours: float, theirs: float, form: object, target: float | None = None) -> None:
    row(name, ours, theirs, *beside(theirs / ours, target), form)


def share_of_peak(taken: float) -> float:
    """The classic job's rate of multiply-adds over the processor's best. Activations do not count."""
    products = [inputs * units for inputs, units in NETWORK.layers]
    operations = 2 * (CLASSIC.epochs or 0) * (80_000 * (3 * sum(products) - products[0]) + 20_000 * sum(products))
    return operations / taken / max(_core.fma_peak(simd_level(), thread_count()) for _ in range(50))


def same_work(problem: Problem) -> None:
    """The classic job has most rounds, since JAX has spells at half its speed, which would flatter volcli."""
    table("Training on 80,000 x 22", "Job", "volcli, s", "Peer, s", "Ratio", "Target", "JAX's form")
    peer, form = jax_timer(problem, CLASSIC)
    usual = peers.jax_training(problem, NETWORK, CLASSIC.schedules()[0], peers.Adam(), peers.FORMS[0])
    jax, usual_jax, ours, single, alone = best_of(
        peer,
        timer(partial(usual, CLASSIC.epochs, 0)),
        fit_timer(problem, CLASSIC),
        fit_timer(replace(problem, mixed_precision=False), CLASSIC),
        fit_timer(problem, CLASSIC, threads=1),
        rounds=45,
    )
    report("16x16x16 tanh, the classic job", ours, jax, form, target=6)
    report("the same against JAX as it is usually written", ours, usual_jax, peers.FORMS[0])
    report(f"the same in single precision, at {share_of_peak(single):.0%} of the peak", single, jax, form)
    report("the same on one thread; JAX keeps all", alone, jax, form)
    if "avx2" in _core.simd_levels()[1:]:
        # XLA's matrix library, YNNPACK, ignores the limit. Without it the products go to oneDNN, which has one.
        limit, no_ynnpack = "--xla_cpu_max_isa=AVX2", "--xla_cpu_experimental_ynn_fusion_type="
        report("the same with both held to AVX2", *on_avx2(problem, f"{limit} {no_ynnpack}"))
        report("the same, but JAX keeps AVX-512 for its products", *on_avx2(problem, limit))
    if find_spec("torch"):
        [torch] = best_of(timer(peers.eager_torch_training(problem, NETWORK, CLASSIC.schedules()[0])), rounds=5)
        report("the same against PyTorch, eager", ours, torch, "")
    else:
        row("the same against PyTorch: it is not installed", *[""] * 5)
    for spec in OTHERS:
        name = f"{spec.arch} {spec.act}, batch {spec.batch}, {spec.epochs} epochs"
        report(name, *contest(problem, spec), target=2.2 if spec.arch == "128x128" else 3)


def our_training(problem: Problem, schedule: Schedule) -> peers.Training:
    def train(epochs: int, seed: int) -> float:
        done: list[Epoch] = []
        fit_networks(problem, NETWORK, [replace(schedule, epochs=epochs, seed=seed)], thread_count(), done.extend)
        return done[-1].validation

    return train


@dataclass(frozen=True)
class Finisher:
    """A tuned schedule with just enough epochs for its median seed to end at the goal or below."""

    timer: Callable[[], float]
    error: float
    settings: str


def finishers(optimiser: str, training: Callable[[Schedule], peers.Training]) -> list[Finisher]:
    found = []
    for batch, rate, least in TUNED[optimiser]:
        job = training(Schedule(least, batch, rate, final_rate=0.0, optimiser=optimiser, first_scale=0.3))
        for epochs in itertools.count(least, math.ceil(least / 16)):
            if (error := float(np.median([job(epochs, seed) for seed in range(SEEDS)]))) <= GOAL:
                break
        found.append(Finisher(timer(partial(job, epochs, 0)), error, f"batch {batch}, rate {rate}, {epochs} epochs"))
    return found


def quickest(*trainers: list[Finisher]) -> list[tuple[float, Finisher]]:
    """Each trainer's least seconds, and the schedule that took them. All take turns."""
    entrants = list(itertools.chain(*trainers))
    taken = dict(zip(entrants, best_of(*(entrant.timer for entrant in entrants), rounds=20), strict=True))
    return [(taken[best], best) for best in (min(trainer, key=taken.__getitem__) for trainer in trainers)]


def same_error() -> None:
    """All three get a standardised target, small first weights and a rate that falls along a cosine.

    Our SOAP runs in mixed precision here, as in the default recipe. The error is judged in single precision.
    """
    volcli.load_market(REAL_DATA / "market")
    options = ImportOptions(name="spx", iv="vendor", filters="classic")
    volcli.import_chains(REAL_DATA / "chains/spx_2003_2013.parquet", options)
    problem = classic_problem("spx", since="2010-01-01")
    assert problem.validation
    spread = float(problem.training.targets.std())
    training, validation = (
        replace(part, targets=part.targets / spread) for part in (problem.training, problem.validation)
    )
    problem = replace(problem, training=training, validation=validation, error_scale=problem.error_scale * spread)

    def in_jax(optimiser: peers.Adam | peers.Soap, schedule: Schedule) -> peers.Training:
        return peers.fastest_jax_training(problem, NETWORK, schedule, optimiser)[0]

    title = f"Time to a validation error of {GOAL} on SPX 2010-13, 16x16x16 tanh: the median of {SEEDS} seeds"
    table(title, "Trainer", "Seconds", "Ratio", "Target", "Error", "Its best settings")
    (ours, best), adam, soap = quickest(
        finishers("soap", partial(our_training, problem)),
        # A shorter memory than Adam's usual one gets there sooner.
        finishers("adam", partial(in_jax, peers.Adam(second_decay=0.99))),
        finishers("soap", partial(in_jax, peers.Soap())),
    )
    row("volcli, SOAP", ours, "", "", f"{best.error:.3f}", best.settings)
    for name, (theirs, best), target in (("Adam", adam, 20), ("SOAP", soap, 4)):
        row(f"JAX, {name}", theirs, *beside(theirs / ours, target), f"{best.error:.3f}", best.settings)


def prediction(network: Network) -> None:
    table("Prediction, 16x16x16 tanh", "Rows", "volcli, ms", "JAX, ms", "Ratio")
    parameters = network.first_parameters(np.random.default_rng(0))
    for count in (2_000, 100_000, 1_000_000):
        inputs = np.random.default_rng(0).standard_normal((count, 22), np.float32)
        jobs = partial(network.predict, parameters, inputs, None), *peers.jax_predictions(network, inputs)
        ours, *theirs = best_of(*map(timer, jobs), rounds=50)
        row(f"{count:,}", 1000 * ours, 1000 * min(theirs), f"{min(theirs) / ours:.1f}x")


def sweep(problem: Problem) -> None:
    """JAX's time is that of its best tenth of each fit, ten times over."""
    title = "A whole sweep of three activations and two seeds, beside only its fits in JAX"
    table(title, "Shapes", "volcli, s", "JAX, s", "Ratio", "Cores busy")
    grid, busy = volcli.Grid(splits=["random"], seeds=2), sum(os.times()[:2])
    ours = seconds(lambda: volcli.sweep(grid))
    cores = (sum(os.times()[:2]) - busy) / ours
    tenths = (jax_timer(problem, replace(run.spec, epochs=10))[0] for run in Mlp().across(grid.axes(), 1))
    theirs = 10 * grid.seeds * sum(best_of(*tenths, rounds=5))
    row(", ".join(grid.archs), ours, theirs, f"{theirs / ours:.1f}x", f"{cores:.1f}")


def main() -> None:
    problem = classic_problem()
    same_work(problem)
    prediction(NETWORK)
    sweep(problem)
    if has_real_data():
        same_error()
