"""A job on a cluster whose workers all go away."""

import time

import dask.config
import distributed
import numpy as np
import pytest
from reference import make_data, write_libsvm

from pylinear import PylinearError, parallel
from pylinear.backends import cluster as clusters
from pylinear.settings import Settings
from pylinear.workflow.loading import load_onto
from pylinear.workflow.training import train


@pytest.fixture
def workers():
    """In this process, where they start in milliseconds."""
    with (
        dask.config.set(clusters.LOCAL_CONFIGURATION),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as local,
    ):
        yield local


@pytest.fixture(autouse=True)
def never_hang(monkeypatch):
    deadline = time.monotonic() + 60

    def checkpoint():
        assert time.monotonic() < deadline, "the job hangs"

    monkeypatch.setattr(parallel, "checkpoint", checkpoint)


def stop_all(workers):
    for worker in list(workers.workers.values()):
        workers.sync(worker.close)
    workers.scale(0)
    while workers.workers or workers.scheduler.workers:
        time.sleep(0.01)


def test_new_workers_take_over_the_job(workers, tmp_path):
    write_libsvm(path := tmp_path / "rows", *make_data(0, n=200, d=4))
    with clusters.connect(workers.scheduler_address, 1) as cluster:
        data = load_onto(cluster, str(path), Settings(0))
        undisturbed = train(data, Settings(0))
        stop_all(workers)
        workers.scale(2)
        assert np.array_equal(train(data, Settings(0)).weights, undisturbed.weights)
        assert cluster.free_memory() > 0


def test_a_job_that_no_worker_takes_up_ends(workers, monkeypatch):
    monkeypatch.setattr(clusters, "STALLED_SECONDS", 0)
    with clusters.connect(workers.scheduler_address, 1) as cluster:
        stuck = cluster.client.submit(int, resources={"that no worker has": 1})
        with pytest.raises(PylinearError, match="no worker"):
            cluster.gather([stuck])
