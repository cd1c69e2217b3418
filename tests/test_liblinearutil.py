"""Each call against LIBLINEAR's own module: the same values, shapes and printed lines."""

import io
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from liblinear import liblinearutil as theirs
from numpy.testing import assert_allclose
from reference import ALL_SOLVERS, make_data, write_libsvm
from scipy import sparse

from pylinear import liblinearutil as ours

pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning", "ignore::pylinear.PylinearWarning"
)
NUMBER = r"\d[\d.]*(e[-+]\d+)?"


def assert_alike(found, expected, tolerance):
    if isinstance(expected, list | tuple | dict):
        assert (type(found), len(found)) == (type(expected), len(expected))
        if isinstance(expected, dict):
            found, expected = list(found.items()), list(expected.items())
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair, tolerance)
    elif sparse.issparse(expected):
        assert type(found) is type(expected)
        assert_allclose(found.toarray(), expected.toarray(), atol=tolerance)
    else:
        assert isinstance(expected, type(found))
        assert_allclose(found, expected, atol=tolerance, rtol=tolerance)


@pytest.fixture
def compare(capsys, tmp_path, monkeypatch):
    """Runs a function of the module with each. Printed numbers may differ within a tolerance."""
    monkeypatch.chdir(tmp_path)

    def run(function, tolerance=0.0):
        (found, printed), (expected, lines) = (
            (function(m), capsys.readouterr()) for m in (ours, theirs)
        )
        assert_alike(found, expected, tolerance)
        for mine, other in zip(printed, lines, strict=True):
            assert (
                re.sub(NUMBER, "#", mine) == re.sub(NUMBER, "#", other)
                if tolerance > 1e-9
                else mine == other
            )

    return run


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("solver", ALL_SOLVERS)
def test_training_and_every_method_of_a_model(solver, n_classes, compare):
    X, y = make_data(solver, n_classes=n_classes, density=0.7)

    def script(module):
        bias = "" if solver == 21 else "-B 2"
        m = module.train(y, X, f"-s {solver} -c 0.1 -n 0.31 -e 1e-9 {bias} -q")
        kinds = m.is_probability_model(), m.is_regression_model(), m.is_oneclass_model()
        sizes = m.get_labels(), m.get_nr_class(), m.get_nr_feature(), m.bias, m.param.solver_type
        functions = [m.get_decfun(c) for c in range(-1, 4)], m.w[:5]
        parts = [m.get_decfun_coef(j, 1) for j in (0, 2, 9)]
        parts.append(m.get_decfun_rho() if solver == 21 else m.get_decfun_bias(1))
        options = "-b 1" if m.is_probability_model() else ""
        predictions = module.predict(y, X + 0.1, m, options), module.predict([], X[:3, :4], m)
        return kinds, sizes, functions, parts, predictions

    compare(script, 2e-3)


@pytest.mark.parametrize(
    "rows",
    [
        np.asarray,
        np.ndarray.tolist,
        sparse.csr_matrix,
        lambda X: [tuple(row[: 3 + i % 3]) for i, row in enumerate(X)],
        lambda X: [{int(j) + 1: row[j] for j in np.flatnonzero(row)[::-1]} for row in X],
        lambda X: [(np.flatnonzero(row), row[row != 0]) for row in X],
    ],
)
def test_every_form_of_rows(rows, compare):
    X, y = make_data(2, density=0.6)
    X[:, -1] = 0

    def script(module):
        data, options = module.problem(y.tolist(), rows(X), 1), module.parameter("-s 0 -w1 3 -q")
        options.C, options.eps, options.solver_type = 0.5, 1e-9, module.solver_names.L2R_L2LOSS_SVC
        before, m = (data.l, data.n, data.bias), module.train(data, options)
        return before, data.n, m.get_decfun(), module.predict(y, rows(X + 1), m, "-q")

    compare(script, 1e-4)


@pytest.mark.parametrize("options", ["", "-s 0 -c 3 -B 1 -R -w2 4", "-C", "-s 12 -p 2 -v 3"])
def test_the_attributes_of_a_parameter(options, compare):
    names = [name for name in ours.parameter._FIELDS if name not in ("weight", "weight_label")]
    compare(lambda module: [float(getattr(module.parameter(options), name)) for name in names])


@pytest.mark.parametrize(
    "options", ["-s 0 -v 60", "-s 11 -v 60", "-C -v 60 -c 256", "-C -s 11 -v 60 -c 0.5 -p 0.01"]
)
def test_validation_and_search(options, compare):
    X, y = make_data(11 if "11" in options else 0)  # one row in each fold, whatever the shuffle

    def script(module):
        result = module.train(y, X, f"{options} -e 1e-8 -q")
        return tuple(map(float, result)) if "-C" in options else float(result)

    compare(script, 1e-4)


@pytest.mark.parametrize("first", [0, 1])
def test_reading(first, compare):
    Path("a").write_text(f"1 {first}:0.1 4:2\n-1.5 2:1e-3\n2\n")
    compare(lambda module: [module.svm_read_problem(Path("a"), kind) for kind in (False, True)])
    compare(lambda module: module.svm_read_problem(io.StringIO("1 1:2 2:3\n3 1:4 2:5\n")))


@pytest.mark.parametrize("density", [0.2, 1])
@pytest.mark.parametrize("lower", [-1, 0])
def test_scaling_and_evaluations(lower, density, compare):
    X, y = make_data(11, density=density)
    X = sparse.csr_matrix(np.c_[abs(X), np.ones(len(X))])

    def script(module):
        found = module.csr_find_scale_param(X, lower)
        results = [tuple(map(float, module.evaluations(y, pv))) for pv in (y, y.round(), 0 * y)]
        return found["coef"], found["offset"], module.csr_scale(X / 3, found), results

    compare(script, 1e-12)


def test_models_pass_between_the_modules(compare):
    X, y = make_data(0, n_classes=3)
    for maker in (ours, theirs):
        maker.save_model("m", maker.train(y, X, "-s 0 -B 1 -q"))
        compare(lambda module: module.predict(y, X, module.load_model("m"), "-b 1"), 1e-12)
    assert ours.load_model("missing") is None


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.parameter("-z 1"),
        lambda m: m.parameter("-s 99"),
        lambda m: m.parameter("-v 1"),
        lambda m: m.parameter("stray"),
        lambda m: m.parameter(3),
        lambda m: m.train(3),
        lambda m: m.train([1, 2], [[1]]),
        lambda m: m.train([1, 2], [[1], [2]], "-c -1"),
        lambda m: m.predict([1], [[1]], m.train([1, 2], [[1], [2]], "-q"), "-b 1"),
        lambda m: m.predict([1], {1: 1}, m.train([1, 2], [[1], [2]], "-q")),
        lambda m: m.evaluations([1], [1, 2]),
    ],
)
def test_the_same_errors(call):
    with pytest.raises((TypeError, ValueError)) as expected:
        call(theirs)
    with pytest.raises(expected.type):
        call(ours)


@pytest.mark.parametrize("options", ["--orf --sigma 2", "-s 0 --softmax", "--one-vs-one", "--auto"])
def test_pylinears_options_give_the_commands_model(options, shell):
    write_libsvm("a", *make_data(0, n_classes=3))
    y, x = ours.svm_read_problem("a")
    ours.save_model("m", pickle.loads(pickle.dumps(ours.train(y, x, f"{options} -q"))))
    shell(f"pylinear-train {options} a theirs; pylinear-predict a theirs out")
    assert ours.predict(y, x, ours.load_model("m"), "-q")[0] == np.loadtxt("out").tolist()
    with pytest.raises(ValueError, match="only for the command line"):
        ours.parameter("--cluster local:2")
