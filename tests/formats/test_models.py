"""Both model formats, against NumPy's loader and LIBLINEAR's own library."""

import io
import json
import os
import threading
import zipfile

import numpy as np
import pytest
from liblinear import liblinearutil

import pylinear
from pylinear.errors import PylinearError
from pylinear.features.hadamard import Hadamard
from pylinear.features.scaling import Scaling
from pylinear.formats import archive
from pylinear.formats.models import load_model, text_format_obstacle, write_model
from pylinear.matrix import Dense
from pylinear.model import Model
from pylinear.settings import FORMATS

TEXT = "solver_type L2R_LR\nnr_class 2\nlabel 1 -1\nnr_feature 2\nbias 1\nw\n0.5 \n-2 \n3 \n"


def example(n_rows=3, **changes):
    rng = np.random.default_rng(0)
    return Model(
        solver=2,
        weights=rng.normal(size=(n_rows, 3)),
        feature_ids=2 * np.arange(1, n_rows + 1),
        index_range=(1, 2 * n_rows + 1),
        bias=2.0,
        bias_weights=rng.normal(size=3),
        offsets=np.zeros(3),
        rho=0.0,
        labels=np.array([7, -1, 3]),
        training={"C": 0.5, "seed": 4, "converged": True, "softmax": False, "l1_ratio": None},
    )._replace(**changes)


def to_bytes(model, format="npz"):
    write_model(model, file := io.BytesIO(), format)
    return file.getvalue()


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "m").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_model(str(tmp_path / "m"))

    return load


def resaved(meta=(), save=np.savez, **changes):
    arrays = dict(np.load(io.BytesIO(to_bytes(example()))))
    arrays["meta"] = json.dumps(json.loads(str(arrays["meta"])) | dict(meta))
    save(file := io.BytesIO(), **{k: v for k, v in (arrays | changes).items() if v is not None})
    return file.getvalue()


@pytest.mark.parametrize("n_rows", [0, 3, 800_000])
def test_npz_round_trip(load, n_rows):
    model = example(n_rows, calibration=np.ones((2, 3)), offsets=np.arange(3.0))
    content = to_bytes(model)
    for saved, loaded in zip(model, load(content), strict=True):
        assert np.array_equal(saved, loaded)
    assert to_bytes(load(content)) == content
    assert zipfile.ZipFile(io.BytesIO(content)).testzip() is None


def test_a_mapping_and_its_scaling_travel_with_the_model(load):
    mapping, scaling = Hadamard.draw(1.5, 9, 3, 4), Scaling(np.arange(1.0, 4), np.zeros(3))
    model = example(weights=np.arange(24.0).reshape(8, 3), mapping=mapping, scaling=scaling)
    loaded = load(to_bytes(model))
    X = Dense(np.random.default_rng(0).normal(size=(5, 3)))
    assert np.array_equal(loaded.scores(X), model.scores(X))
    assert (loaded.mapping.name, loaded.mapping.sigma, loaded.mapping.seed) == ("sorf", 1.5, 9)
    with pytest.raises(PylinearError, match="'count' is missing"):
        load(resaved({"mapping": "sorf", "sigma": 1}))
    with pytest.raises(PylinearError, match="'scaling_shift' is not 0"):
        load(to_bytes(model._replace(scaling=scaling._replace(shift=np.ones(3)))))


def test_numpy_reads_the_archive():
    model = example()
    arrays = np.load(io.BytesIO(to_bytes(model)), allow_pickle=False)
    for key in ("weights", "feature_ids", "bias_weights", "rho", "offsets", "labels"):
        assert np.array_equal(arrays[key], getattr(model, key))
    expected = {"format_version": 2, "solver": 2, "C": 0.5, "bias": 2, "mapping": None, "seed": 4}
    assert expected.items() <= json.loads(str(arrays["meta"])).items()


def test_an_archive_that_numpy_wrote_is_read_in_any_layout(load):
    weights = example().weights
    model = load(resaved(weights=np.asfortranarray(weights.astype(">f8"))))
    assert np.array_equal(model.weights, weights)
    assert model.weights.flags.c_contiguous and model.weights.flags.aligned


def test_no_cut_and_no_flipped_bit_changes_a_model_unnoticed(load):
    content = to_bytes(example(calibration=np.ones((2, 3))))
    for size in range(0, len(content), 7):
        with pytest.raises(PylinearError, match="can't open model file"):
            load(content[:size])
    for position in range(0, len(content), 3):
        damaged = bytearray(content)
        damaged[position] ^= 1 << position % 8
        try:
            model = load(damaged)
        except PylinearError:
            continue
        assert to_bytes(model) == content, position


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"meta": {"format_version": 99}}, "format_version is 99, newer"),
        ({"meta": {"solver": 9}}, "'solver'"),
        ({"meta": {"solver": 11}}, "labels do not suit"),
        ({"meta": {"bias": "1"}}, "'bias'"),
        ({"meta": {"index_range": [1, 2]}}, "outside"),
        ({"weights": None}, "'weights' is missing"),
        ({"weights": np.zeros((2, 3))}, "shape"),
        ({"weights": np.zeros((3, 3), np.float32)}, "float32"),
        ({"weights": np.full((3, 3), np.nan)}, "not finite"),
        ({"weights": np.array([print], object)}, "plain numbers"),
        ({"feature_ids": np.array([2, 2, 4])}, "ascending"),
        ({"feature_ids": np.array([-1, 2, 4])}, "outside"),
        ({"labels": np.array([1, 2])}, "shape"),
        ({"labels": np.array([1, 2, 1])}, "twice"),
        ({"calibration": np.ones((2, 2))}, "shape"),
    ],
)
def test_an_inconsistent_archive_is_refused(load, changes, cause):
    with pytest.raises(PylinearError, match=f"can't open model file .*{cause}"):
        load(resaved(**changes))


def test_an_array_that_claims_more_than_it_holds_is_refused(load):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**15, 3)}
    file = io.BytesIO(resaved(weights=None))
    with zipfile.ZipFile(file, "a") as archive, archive.open("weights.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(PylinearError, match="claims"):
        load(file.getvalue())


@pytest.mark.parametrize(
    "options", ["-s 0", "-s 1 -B 0", "-s 4 -B 2", "-s 5", "-s 11 -B 1", "-s 21"]
)
@pytest.mark.parametrize("n_classes", [1, 2, 4])
def test_liblinears_models_are_read_and_written_back_unchanged(tmp_path, options, n_classes):
    X = np.random.default_rng(0).normal(size=(40, 5)) * [1, 0, 1e-6, 1, 1]
    theirs = liblinearutil.train(np.arange(40) % n_classes, X, f"-q {options}")
    liblinearutil.save_model(path := str(tmp_path / "m"), theirs)
    model = load_model(path)
    scores = np.array(liblinearutil.predict([], X, theirs, "-q")[2])
    assert model.scores(Dense(X))[:, : scores.shape[1]] == pytest.approx(scores, abs=1e-12)
    assert to_bytes(model, "liblinear").decode() == (tmp_path / "m").read_text()


ONE_CLASS = {"solver": 21, "labels": np.empty(0), "weights": np.ones((3, 1)), "rho": 0.5}


@pytest.mark.parametrize(
    "changes",
    [
        {"bias": -1.0},
        {"bias": 0.0},
        {"bias": 2.0},
        ONE_CLASS | {"bias": -1.0, "bias_weights": np.zeros(1), "offsets": np.ones(1)},
    ],
)
def test_liblinear_gets_the_same_scores_despite_gaps_and_offsets(tmp_path, changes):
    model = example(offsets=np.array([1.0, -2, 3]))._replace(**changes)
    (tmp_path / "m").write_bytes(to_bytes(model, "liblinear"))
    X = np.random.default_rng(1).normal(size=(4, 7))
    theirs = liblinearutil.load_model(str(tmp_path / "m"))
    expected = X[:, model.feature_ids - 1] @ model.weights + model.intercepts
    assert np.array(liblinearutil.predict([], X, theirs, "-q")[2]) == pytest.approx(expected)


def test_a_text_model_of_many_blocks(load):
    model = example(50_000)
    weights = load(to_bytes(model, "liblinear")).weights
    assert np.array_equal(weights[1::2], model.weights)
    assert not weights[::2].any()


def test_text_may_be_spaced_and_ordered_freely(load):
    text = "\ufeffbias 1\r\n\r\nnr_feature 2 solver_type L2R_LR\r\n"
    text += "nr_class 2\nlabel\t1 -1\nw\r\n.5 -2\n3 "
    assert to_bytes(load(text), "liblinear").decode() == TEXT


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (TEXT, "", "empty"),
        (TEXT, "1 1:0.5\n", "order of the file names"),
        (TEXT, "svm_type c_svc\n", "LIBSVM"),
        (TEXT, TEXT[:30], "before its weights"),
        ("L2R_LR", "L3", "solver_type"),
        ("bias 1", "bias nan", "bias"),
        ("bias 1\n", "", "bias"),
        ("bias 1", "bias 1\ngamma 2", r"unknown text in model file: \[gamma\]"),
        ("nr_class 2", "nr_class 2000000000", "labels"),
        ("label 1 -1", "label 1 1", "distinct"),
        ("nr_feature 2", "nr_feature 2147483647", "claims"),
        ("nr_feature 2", "nr_feature 1", "more than"),
        ("nr_feature 2", "nr_feature -2", "nr_feature"),
        ("-2 ", "nan ", "line 8: 'nan' is not a finite"),
    ],
)
def test_a_damaged_text_model_is_refused(load, old, new, cause):
    with pytest.raises(PylinearError, match=f"can't open model file .*{cause}"):
        load(TEXT.replace(old, new))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
@pytest.mark.parametrize("format", FORMATS)
def test_a_model_from_a_pipe(tmp_path, format):
    content = to_bytes(example(5000), format)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert to_bytes(load_model(str(pipe)), format) == content


def test_what_the_text_format_cannot_hold():
    assert text_format_obstacle(index_range=(1, 10**7), labels=np.array([-(2**31)])) is None
    assert "mapping" in text_format_obstacle(mapped=True)
    assert "calibration" in text_format_obstacle(calibrated=True)
    assert "index 0" in text_format_obstacle(index_range=(0, 5))
    assert "hashed" in text_format_obstacle(index_range=(1, 4_000_000_000))
    with pytest.raises(PylinearError, match="32 bits"):
        to_bytes(example(labels=np.array([1, 2, 2**31])), "liblinear")


def test_an_array_of_many_pieces_is_read_whole_or_not_at_all(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "PIECE_BYTES", 1000)
    X = np.random.default_rng(0).standard_normal((20, 3000))
    model, path = pylinear.train(X, np.arange(20) % 3), tmp_path / "model"
    model.save(path)
    assert np.array_equal(pylinear.load(path).weights, model.weights)
    content = bytearray(path.read_bytes())
    content[content.index(model.weights[1500].tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(pylinear.PylinearError, match="damaged"):
        pylinear.load(path)
