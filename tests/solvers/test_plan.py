"""The plan: what it records, and what it may not depend on."""

import json

import numpy as np
import pytest
from reference import make_data, write_libsvm
from scipy import sparse

import pylinear


@pytest.mark.parametrize(
    ("solver", "shape", "first"),
    [
        (2, {"n": 2000, "d": 10}, "newton"),
        (2, {"n": 300, "d": 8000, "density": 0.005}, "dual coordinate ascent"),
        (6, {"n": 2000, "d": 10}, "proximal newton by hessian"),
        (6, {"n": 300, "d": 8000, "density": 0.005}, "proximal newton by columns"),
        (21, {"n": 300, "d": 10}, "frank-wolfe"),
    ],
)
def test_the_method_follows_the_shape(solver, shape, first):
    X, y = make_data(solver, **shape)
    model = pylinear.train(sparse.csr_array(X), y, solver=solver)
    assert model.info["plan"]["methods"][0] == first


@pytest.mark.parametrize("options", ["-s 2", "-s 3", "-s 4", "-s 6", "--calibrate", "--rff"])
def test_the_budget_leaves_no_trace_in_a_model_that_does_not_stream(options, shell):
    write_libsvm("a", *make_data(1, n=400, d=40, n_classes=4))
    options += " --components 128" * ("rff" in options)
    shell(f"pylinear-train {options} a one; pylinear-train --memory 20M {options} a other")
    shell("cmp one other")


def test_coupled_classes_stream_when_their_scores_exceed_the_budget(shell):
    X, y = make_data(4, n=3000, d=2)[0], np.arange(3000) % 100
    write_libsvm("a", X, y)
    whole, streamed = (
        json.loads(shell(f"pylinear-train --json -s 0 --softmax {budget} a").stdout)
        for budget in ("", "--memory 16M")
    )
    assert "interior point" not in streamed["plan"]["methods"]
    assert streamed["objective"] == pytest.approx(whole["objective"], rel=1e-3)
