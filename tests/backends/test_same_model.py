"""Streamed and distributed training against the same job in memory."""

import json
import os
import signal
import socket
from pathlib import Path

import numpy as np
import pytest
from forcing import forced
from reference import make_data, write_libsvm

import pylinear
from pylinear import progress
from pylinear.backends import cluster as clusters
from pylinear.features.mapping import Mapping
from pylinear.settings import Settings
from pylinear.solvers.plan import Method
from pylinear.workflow import preparation
from pylinear.workflow.loading import load, load_onto
from pylinear.workflow.search import search
from pylinear.workflow.space import Space
from pylinear.workflow.training import train
from pylinear.workflow.validation import Validation

JOBS = [
    *(Settings(solver) for solver in (0, 1, 3, 4, 5, 6, 11, 13, 21)),
    Settings(3, bias=1.0, free_bias=True, balanced=True),
    Settings(scale="standard", bias=1.0, calibrate=True),
    Settings(mapping="orf", components=30, scale="minmax"),
    Settings(0, mapping="nystroem", components=30),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Its parts differ in their classes, their columns and their density."""
    X, y = make_data(21, n=900, d=8, n_classes=3)
    X[:500, 2] = X[500:, 5] = X[700:, :2] = 0
    y[-40:] = 9
    name = tmp_path_factory.mktemp("backends") / "rows"
    write_libsvm(name, X, y)
    return str(name)


@pytest.fixture(scope="module")
def cluster():
    with clusters.connect("local:2", 1) as connected:
        yield connected


@pytest.fixture(params=["disk", "cluster"])
def elsewhere(request, path):
    """Loads the rows; a budget this small is for tests alone."""
    if request.param == "cluster":
        return lambda settings: load_onto(request.getfixturevalue("cluster"), path, settings)

    def on_disk(settings):
        data = load(path, settings._replace(memory=100_000))
        assert len(data.X.pieces) > 5
        return data._replace(budget=1e6)

    return on_disk


@pytest.mark.parametrize("settings", JOBS)
def test_the_model_is_the_same_in_every_place(settings, elsewhere, path):
    settings = settings._replace(eps=1e-6)
    here, there = (
        pylinear.Model(train(d, settings)) for d in (load(path, settings), elsewhere(settings))
    )
    X, _ = pylinear.read_libsvm(path)
    assert there.labels.tolist() == here.labels.tolist()
    assert there.info["objective"] == pytest.approx(here.info["objective"], rel=1e-4)
    assert np.abs(there.scores(X) - here.scores(X)).max() < 0.02 * np.abs(here.scores(X)).max()
    if settings.calibrate:
        np.testing.assert_allclose(there.probabilities(X), here.probabilities(X), atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        *((Settings(solver, bias=1.0), Method.DUAL_ASCENT) for solver in (0, 1, 3, 4, 11)),
        (Settings(0, softmax=True), Method.DUAL_ASCENT),
        (Settings(1, bias=1.0, free_bias=True, balanced=True), Method.DUAL_ASCENT),
        (Settings(5), Method.L1_BY_COLUMNS),
        (Settings(6, bias=1.0, free_bias=True, scale="standard"), Method.L1_BY_COLUMNS),
        (Settings(2, l1_ratio=0.5), Method.L1_BY_COLUMNS),
        (Settings(5, mapping="orf", components=30, bits=8), Method.L1_BY_COLUMNS),
    ],
)
def test_coordinate_methods_reach_the_optimum_over_blocks(settings, method, path):
    settings = settings._replace(C=0.1)
    least = train(load(path, settings), settings._replace(eps=1e-6)).training["objective"]
    streamed = load(path, settings._replace(memory=100_000))._replace(budget=1e6)
    with forced(method):
        record = train(streamed, settings).training
    assert record["converged"]
    assert record["objective"] - record["duality_gap"] <= least <= record["objective"] * (1 + 1e-6)


@pytest.mark.parametrize(("free", "maps_once"), [(10**12, True), (0, False)])
def test_mapped_rows_go_to_disk_only_if_it_has_room(free, maps_once, path, monkeypatch):
    settings = Settings(mapping="orf", components=200, eps=1e-6)
    least = train(load(path, settings), settings).training["objective"]
    streamed = load(path, settings._replace(memory=100_000))._replace(budget=1e6)
    mapped, stored = [], Mapping.stored

    def counted(self, X, bits):
        mapped.append(X.shape[0])
        return stored(self, X, bits)

    monkeypatch.setattr(Mapping, "stored", counted)
    monkeypatch.setattr(preparation, "free_disk", lambda: free)
    assert train(streamed, settings).training["objective"] == pytest.approx(least, rel=1e-5)
    assert (sum(mapped) == streamed.n_rows) == maps_once


def test_ascent_over_blocks_hands_its_duals_to_newtons_method(path):
    settings = Settings(3)
    streamed = load(path, settings._replace(memory=100_000))._replace(budget=1e6)
    with forced(Method.DUAL_ASCENT, Method.NEWTON, time_allowed=1e5):
        value = train(streamed, settings).training["objective"]
    assert value == pytest.approx(train(load(path, settings), settings).training["objective"], 1e-3)


def test_wide_l1_runs_where_its_rows_cannot_be_in_one_process(cluster, tmp_path):
    """Each row has a column of its own, whose best weight w has C/(1 + exp w) = 1."""
    (tmp_path / "wide").write_text("".join(f"{i % 2} {i + 1}:1\n" for i in range(5000)))
    settings = Settings(6, C=5, eps=1e-6)
    model = train(load_onto(cluster, str(tmp_path / "wide"), settings), settings)
    assert model.training["converged"]
    np.testing.assert_allclose(abs(model.weights), np.log(4), rtol=1e-2)


def test_a_search_is_the_same_in_every_place(elsewhere, path):
    settings = Settings(0, eps=1e-8, scale="maxabs")
    job = (settings, Validation(3, metric_name="auc"), Space({"C": (0.1, 1.0)}, automatic=False))
    here, there = (
        [t.score for t in search(d, *job)] for d in (load(path, settings), elsewhere(settings))
    )
    assert there == pytest.approx(here)


def test_a_killed_worker_changes_nothing(path):
    settings = Settings(3, mapping="rff", components=20)
    with clusters.connect("local:2", 1) as cluster:
        data = load_onto(cluster, path, settings)
        undisturbed = train(data, settings)
        victims, reports = [cluster.client.run(os.getpid)[cluster.workers[1].address]], []

        def kill_mid_run(*report):
            reports.append(report)
            if len(reports) == 6:
                os.kill(victims.pop(), signal.SIGKILL)

        with progress.reported_to(kill_mid_run):
            disturbed = train(data, settings)
    assert not victims
    assert len(reports) > 8
    assert np.array_equal(disturbed.weights, undisturbed.weights)


def test_a_bad_row_on_a_worker_keeps_its_line_number(cluster, path, tmp_path):
    (tmp_path / "bad").write_text(Path(path).read_text() + "1 2:x\n")
    with pytest.raises(pylinear.PylinearError, match="line 901"):
        load_onto(cluster, str(tmp_path / "bad"), Settings())


def test_a_file_that_the_workers_see_otherwise_is_refused(cluster):
    """Each process has a file of its own under this name."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os.path, "realpath", lambda name: name)
        with pytest.raises(pylinear.PylinearError, match="cannot see"):
            load_onto(cluster, "/proc/self/cmdline", Settings())


def test_another_version_on_the_workers_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(clusters, "__version__", "99")
    with pytest.raises(pylinear.PylinearError, match="version mismatch"):
        clusters.Cluster(cluster.client, 1)


def test_an_unreachable_scheduler_is_an_error(monkeypatch):
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with (
            pytest.raises(pylinear.PylinearError, match="can't reach"),
            clusters.connect(address, 1),
        ):
            pass


def test_the_command_trains_on_a_local_cluster(shell):
    train = "pylinear-train --json -s 0 data/pendigits m"
    here, there = shell(train), shell(f"{train} --cluster local:2")
    assert json.loads(there.stdout)["objective"] == pytest.approx(
        json.loads(here.stdout)["objective"], 1e-3
    )
    assert not there.stderr


def test_mapped_features_stay_within_the_budget(shell):
    """Held whole, they would take 240 MB."""
    peak = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
    peak += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    write_libsvm("a", *make_data(1, n=300_000, d=3))
    kilobytes = shell(
        f"python -c '{peak}' pylinear-train -q --orf --components 100 --memory 40M a m"
    ).stdout
    assert int(kilobytes) < 140 * 1024
    shell("pylinear-train --orf --components 100 a whole")
    objectives = [pylinear.load(name).info["objective"] for name in ("m", "whole")]
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-3)


def test_a_full_cache_disk_is_named_and_nothing_is_left(shell):
    shell("for i in {1..12}; do cat data/pendigits; done > big; echo old > m; mkdir cache")
    done = shell("ulimit -f 1000; TMPDIR=cache pylinear-train --memory 16M big m", status=1)
    assert "can't write the cache" in done.stderr
    assert Path("m").read_text() == "old\n"
    assert not os.listdir("cache")
