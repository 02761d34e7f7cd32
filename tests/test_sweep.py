"""Sweeps, on threads and on a cluster."""

import os
import shutil
import signal

import pytest
from distributed import LocalCluster
from polars.testing import assert_frame_equal

import volcli
from volcli import Grid, TrainSpec, Watch

GRID, BASE = Grid(archs=["2", "12x12"], acts=["relu", "tanh"], seeds=2), TrainSpec(epochs=100, batch=1024)


@pytest.fixture
def swept(small, home, shared_store):
    def build():
        shutil.copytree(home, os.environ["VOLCLI_HOME"])
        volcli.sweep(GRID, BASE)

    shared_store("swept", build)
    return volcli.sweep(GRID, BASE)


def test_cells_show_the_spread_across_seeds(swept):
    assert (len(swept.runs), len(swept.cells)) == (16, 8)
    cell = {"split": "random", "arch": "2", "act": "tanh"}
    errors, [found] = swept.runs.filter(**cell)["validation"], swept.cells.filter(**cell).to_dicts()
    assert (found["mean"], found["spread"]) == pytest.approx((errors.mean(), errors.std()))
    assert swept.cells.filter("best", split="random")["arch"].to_list() == ["12x12"]
    assert not any(volcli.show_run(name).test_scored for name in swept.runs["run"])


def test_an_interrupted_sweep_resumes(small):
    watch = Watch(lambda progress: progress.done and watch.cancel.set())
    with pytest.raises(volcli.Cancelled):
        volcli.sweep(GRID, BASE, watch=watch, threads=1)
    stored = volcli.list_runs().runs.filter(purpose="sweep")
    assert set(stored["status"]) == {"finished"}
    assert 0 < len(stored) == volcli.sweep(GRID, BASE).resumed < 16


def test_a_cluster_gives_the_same_runs_though_its_workers_die_one_by_one(swept):
    volcli.remove_runs(swept.runs["run"])
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        victims = [worker.pid for worker in cluster.workers.values()]

        def kill_one(progress):
            if progress.done and victims:
                assert progress.done < progress.total
                os.kill(victims.pop(), signal.SIGKILL)

        found = volcli.sweep(GRID, BASE, scheduler=cluster.scheduler_address, watch=Watch(kill_one))
    assert not victims
    assert_frame_equal(found.cells, swept.cells, check_exact=True)
