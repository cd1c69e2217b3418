"""Every method that covers a problem, against an optimum that is known by construction.

Random duals and weights are drawn first, and the rows are then bent until they meet the conditions
of optimality. So the optimum is exact however badly the columns are scaled.
"""

import numpy as np
import pytest
from forcing import forced
from reference import objective, objective_of
from scipy.special import expit

import pylinear
from pylinear.solvers import plan
from pylinear.solvers.plan import Method

FLAWS = {
    "plain": lambda X, random: X,
    "units": lambda X, random: X * 10 ** random.uniform(-4, 4, X.shape[1]),
    "offset": lambda X, random: X + 1e4 * (np.arange(X.shape[1]) < 2),
}
SHAPES = {"tall": (60, 6), "wide": (20, 70)}


def planted(solver, shape, flaw, C, free_bias, seed):
    """Rows, labels, and the least objective.

    X is a badly scaled matrix plus a correction of rank two, which makes Xw + b the scores that the
    duals belong to, and Xᵀα a subgradient of the penalty at w.
    """
    random = np.random.default_rng(seed)
    n, d = SHAPES[shape]
    X, y = FLAWS[flaw](random.standard_normal((n, d)), random), np.resize([1.0, -1.0], n)
    margins = np.repeat(random.normal(1.2, 1, n // 2), 2)  # in pairs, so that the duals sum to 0
    if solver in (3, 13):
        margins[:4] = 1
        sizes = C * np.where(margins == 1, 0.5, margins < 1)
    else:
        sizes = C * (expit(-margins) if solver in (0, 6) else 2 * np.maximum(1 - margins, 0))
    duals, scores, b = y * sizes, y * margins, 0.7 * free_bias
    if solver in (11, 13):  # residuals pass the band of 0.1 as margins fall short of 1
        y = scores + y * np.maximum(1.1 - margins, 0)
    w = random.standard_normal(d) / np.abs(X).mean(axis=0)
    if solver in (5, 6):
        w[d // 2 :] = 0
        w *= (duals @ scores) / np.abs(w).sum()
        image = np.where(w, np.sign(w), random.uniform(-0.9, 0.9, d))
    else:
        image = w = w * np.sqrt(duals @ scores / (w @ w))
    if not duals @ scores > 0:
        return planted(solver, shape, flaw, C, free_bias, seed + 1000)
    X += np.outer(duals, image - X.T @ duals) / (duals @ duals)
    direction = w / (w @ w) if solver not in (5, 6) else np.sign(w) / np.abs(w).sum()
    X += np.outer(scores - b - X @ w, direction)
    return X, y, objective(solver, X, y, [1, -1], w[:, None], b, C=C, free_bias=True)


@pytest.mark.filterwarnings("ignore::pylinear.PylinearWarning")
@pytest.mark.parametrize("free_bias", [False, True])
@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("solver", [0, 2, 3, 5, 6, 11, 13])
@np.errstate(invalid="ignore")
def test_no_method_claims_more_than_it_found(solver, shape, flaw, free_bias, monkeypatch):
    seed = solver + len(shape + flaw)
    C = [0.1, 1, 100][seed % 3]
    X, y, least = planted(solver, shape, flaw, C, free_bias, seed)
    covering, choose = set(), plan.choose

    def trained():
        bias = 1 if free_bias else -1
        model = pylinear.train(X, y, solver=solver, C=C, bias=bias, free_bias=free_bias)
        value, info = objective_of(model, solver, X, y, C=C, free_bias=True), model.info
        assert info["objective"] == pytest.approx(value, rel=1e-6)
        assert (
            least * (1 - 1e-6) <= value <= objective(solver, X, y, [1, -1], 0 * model.weights, C=C)
        )
        if not info["gap_is_estimated"]:
            assert value - info["duality_gap"] <= least * (1 + 1e-6)
        return value, info

    def choose_and_note(objective, *more):
        covering.update(plan.covering(objective))
        return choose(objective, *more)

    monkeypatch.setattr(plan, "choose", choose_and_note)
    value, info = trained()
    assert info["converged"] and not info["gap_is_estimated"]
    assert value <= least * 1.001
    assert len(covering) >= 3
    for method in sorted(covering):
        # On badly scaled rows a method may give up, but what it hands over must then be finished.
        with forced(method, Method.INTERIOR_POINT, time_allowed=3e7):
            value, info = trained()
        assert info["converged"] and value <= least * 1.001, method
        if flaw == "plain" and C < 100 and method is not Method.ACTIVE_SET:
            with forced(method):
                value, info = trained()
            assert info["plan"]["methods"] == [method]
            assert info["converged"] and value <= least * 1.001, method


@pytest.mark.filterwarnings("ignore::pylinear.PylinearWarning")
@pytest.mark.parametrize("solver", [4, 21])
@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_bounds_of_coupled_and_one_class_methods_enclose_each_other(solver, shape, flaw):
    random = np.random.default_rng(solver)
    X = FLAWS[flaw](random.standard_normal(SHAPES[shape]) + 1, random)
    y, infos = random.integers(3, size=len(X)), []
    first = Method.DUAL_ASCENT if solver == 4 else Method.FRANK_WOLFE
    for methods in ((first, Method.NEWTON), (Method.NEWTON,), ()):
        with forced(*methods, Method.INTERIOR_POINT, time_allowed=3e7):
            model = pylinear.train(X, y, solver=solver)
        infos.append(model.info)
        assert model.info["converged"]
        assert model.info["objective"] == pytest.approx(objective_of(model, solver, X, y), rel=1e-6)
    least = min(info["objective"] for info in infos)
    assert all(i["objective"] - i["duality_gap"] <= least + 1e-9 * abs(least) for i in infos)
