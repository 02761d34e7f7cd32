"""Sweeps, on threads and on a cluster."""

import os
import signal

import pytest
from distributed import LocalCluster
from polars.testing import assert_frame_equal

import volcli
from volcli import Grid, TrainSpec, Watch

GRID, BASE = Grid(archs=["2", "12x12"], acts=["relu", "tanh"], seeds=2), TrainSpec(epochs=100, batch=1024)


def test_cells_show_the_spread_across_seeds(small):
    result = volcli.sweep(GRID, BASE)
    assert (len(result.runs), len(result.cells)) == (16, 8)
    cell = {"split": "random", "arch": "2", "act": "tanh"}
    errors, [found] = result.runs.filter(**cell)["validation"], result.cells.filter(**cell).to_dicts()
    assert (found["mean"], found["spread"]) == pytest.approx((errors.mean(), errors.std()))
    assert result.cells.filter("best", split="random")["arch"].to_list() == ["12x12"]
    assert not any(volcli.show_run(name).test_scored for name in result.runs["run"])


def test_an_interrupted_sweep_resumes(small):
    watch = Watch(lambda progress: progress.done and watch.cancel.set())
    with pytest.raises(volcli.Cancelled):
        volcli.sweep(GRID, BASE, watch=watch, threads=1)
    stored = volcli.list_runs().runs.filter(purpose="sweep")
    assert set(stored["status"]) == {"finished"}
    assert 0 < len(stored) == volcli.sweep(GRID, BASE).resumed < 16


def test_a_cluster_gives_the_same_runs_though_its_workers_die_one_by_one(small):
    expected = volcli.sweep(GRID, BASE)
    volcli.remove_runs(expected.runs["run"])
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        victims = [worker.pid for worker in cluster.workers.values()]

        def kill_one(progress):
            if progress.done and victims:
                assert progress.done < progress.total
                os.kill(victims.pop(), signal.SIGKILL)

        found = volcli.sweep(GRID, BASE, scheduler=cluster.scheduler_address, watch=Watch(kill_one))
    assert not victims
    assert_frame_equal(found.cells, expected.cells, check_exact=True)
