"""Whole jobs on tables, through the commands and Python, against scikit-learn's pipeline."""

import csv
import json
import re
import shlex
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import pylinear
from pylinear.python import frames
from pylinear.settings import Settings
from pylinear.tables.roles import Roles, with_table_defaults
from pylinear.workflow.validation import Validation, cross_validate

TESTS = Path(__file__).parents[1]
LOANS, NEW = (pd.read_csv(TESTS.parent / f"data/{name}.csv") for name in ("loans", "loans-new"))
NUMBERS, UNUSED = ["Age", "Income", "Months"], ["Id", "Opened"]
TRAIN = "pylinear-train -s 0 --label Status"


def pipeline(model, numbers, texts=("Home", "Job")):
    columns = [
        ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        ("gaps", MissingIndicator(), numbers),
        ("texts", OneHotEncoder(handle_unknown="ignore"), list(texts)),
    ]
    return make_pipeline(ColumnTransformer(columns), model)


def test_a_model_is_that_of_the_textbook_pipeline():
    weights = {"defaulted": 3, "repaid": 1}
    theirs = pipeline(LogisticRegression(tol=1e-10, class_weight=weights), [*NUMBERS, "Amount"])
    theirs.fit(LOANS, LOANS.Status)
    ours = pylinear.train(
        LOANS, label="Status", ignore=UNUSED, solver=0, eps=1e-10, class_weight=weights
    )
    new = NEW.drop(columns="Status").replace("rent", "boat")
    order = ours.labels.argsort()
    np.testing.assert_allclose(
        ours.probabilities(new)[:, order], theirs.predict_proba(new), atol=1e-5
    )
    assert list(ours.predict(new)) == list(theirs.predict(new))
    assert ours.predict(new[:0]).shape == (0,)


@pytest.mark.parametrize("texts", [[], ["Home", "Job"]], ids=["dense", "sparse"])
def test_each_fold_fits_its_own_encoding(texts):
    table = LOANS[[*NUMBERS, *texts, "Amount"]][:60].copy()
    table.loc[::3, "Income"], table.loc[1, "Income"] = np.nan, 1e5
    settings = with_table_defaults(Settings(solver=11, p=0, eps=1e-12), ())
    data, settings = frames.dataset_of(table, Roles("Amount"), None, None, settings)
    folds = Validation(3).folds(data, settings, 1)
    for number, tally in enumerate(cross_validate(data, settings, Validation(3))):
        held_out = folds.split(number)[1].whole.weights
        model = pipeline(Ridge(0.5), NUMBERS, texts).fit(table[~held_out], table.Amount[~held_out])
        errors = model.predict(table[held_out]) - table.Amount[held_out]
        assert tally.squared_error == pytest.approx(errors @ errors, rel=1e-5)


def test_the_commands_and_python_agree(shell):
    done = shell(f"cat data/loans.csv | {TRAIN} --orf --components 32 - m")
    assert "left out: column Id" in done.stdout
    shell("pylinear-predict - m out < data/loans-new.csv")
    model = pylinear.train(LOANS, label="Status", solver=0, mapping="orf", components=32)
    for predicted in (model.predict(NEW), pylinear.load("m").predict(NEW.convert_dtypes())):
        assert list(predicted) == Path("out").read_text().split()


def test_auto_gives_options_that_train_the_same_model(shell):
    LOANS[:100].to_csv("t.csv", index=False)
    given = "--label Status --ignore Opened --class-weight defaulted=2"
    options = json.loads(shell(f"pylinear-train --auto --json {given} t.csv a").stdout)["options"]
    shell(f"pylinear-train {shlex.join(options)} t.csv b")
    assert list(pylinear.load("a").predict(NEW)) == list(pylinear.load("b").predict(NEW))


def test_frames_keep_bools_and_categories():
    table = LOANS.assign(Status=LOANS.Status == "repaid", Months=LOANS.Months.astype("category"))
    model = pylinear.train(table, label="Status", class_weight={False: 1.5})
    assert "Months = 36" in model.feature_names
    assert (model.predict(table) == table.Status).mean() > 0.8
    with pytest.raises(ValueError, match="label="):
        pylinear.train(LOANS, table.Status)
    with pytest.raises(ValueError, match="must be a DataFrame"):
        model.predict(np.zeros((1, model.n_features)))


@pytest.mark.filterwarnings("ignore:the model is no better")
def test_scale_and_bias_can_be_turned_off():
    table = LOANS[["Age", "Months", "Amount"]]
    ours = pylinear.train(table, label="Amount", solver=11, scale="none", bias=-1)
    plain = pylinear.train(table[["Age", "Months"]], table.Amount, solver=11)
    np.testing.assert_allclose(ours.predict(table), plain.predict(table[["Age", "Months"]]))


def test_labels_stay_text_wherever_they_are_written(shell):
    labels = ["=1+1", "it's late", "-1", 'a,"b"', "$x^$", "<=50K"]
    pd.DataFrame({"$x_$": labels * 3, "=y": labels * 3}).to_csv("t.csv", index=False)
    shell("pylinear-train -s 0 -c 99 --label =y --class-weight '<=50K=2' t.csv m")
    shell("pylinear-predict t.csv m plain; pylinear-predict -b 1 t.csv m words")
    shell("pylinear-predict --scores t.csv m out.CSV; pylinear plot t.csv m picture.svg")
    assert Path("plain").read_text().splitlines() == labels * 3
    header, *lines = map(shlex.split, Path("words").read_text().splitlines())
    assert (header[1:], [line[0] for line in lines]) == (labels, labels * 3)
    header, *lines = csv.reader(Path("out.CSV").read_text().splitlines())
    assert header == ["'=y", "'=1+1", *labels[1:]]
    assert [line[0] for line in lines] == header[1:] * 3
    facts = json.loads(shell("pylinear show --json m").stdout)
    assert (facts["labels"], facts["class_weights"]) == (labels, [["<=50K", 2]])


def test_a_report_scores_only_labelled_rows_and_names_new_labels(shell):
    NEW[:10].assign(Status=["", "lost", *NEW.Status[2:10]]).to_csv("t.csv", index=False)
    done = shell(f"{TRAIN} -q data/loans.csv m; pylinear-predict --report --json t.csv m out")
    results = json.loads(done.stdout)
    assert (results["rows"], results["total"]) == (10, 9)
    assert {row["label"]: row["support"] for row in results["classes"]}["lost"] == 1


def test_a_budget_streams_the_rows_to_the_same_model():
    train = partial(pylinear.train, pd.concat([LOANS] * 150), label="Status", ignore="Id", eps=1e-6)
    whole, streamed = (train(solver=0, memory=memory).scores(NEW) for memory in (None, "16M"))
    np.testing.assert_allclose(whole, streamed, atol=1e-2)
    whole, streamed = (train(solver=6, memory=m).info["objective"] for m in (None, "16M"))
    assert streamed == pytest.approx(whole)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--label. Its columns are Id, Opened"),
        ("--ignore Id", "--ignore is for a table"),
        ("--label Status --cluster local:2", "--cluster cannot read a table"),
        ("--label Status --format liblinear", "cannot hold the columns"),
        ("--label Status -w1 2", "the labels are defaulted, repaid"),
        ("--label Status -s 11", "line 2, column Status.*regression"),
    ],
)
def test_a_refusal_leaves_no_model(shell, options, message):
    (line,) = shell(f"pylinear-train {options} data/loans.csv m", 1).stderr.splitlines()
    assert re.search(message, line), line
    assert not Path("m").exists()


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(ValueError, match=r"needs duckdb.*\[tables\]"):
        pylinear.train(LOANS, label="Status")


def test_other_jobs_import_no_table_library_and_tables_no_pandas(shell):
    jobs = "pylinear-train {} m; pylinear-predict {} m out"
    listing = "export PYTHONPROFILEIMPORTTIME=1; " + jobs
    plain = shell(listing.format("-s 2 data/pendigits", "data/pendigits.t")).stderr
    table = shell(listing.format("--label Status data/loans.csv", "data/loans.csv")).stderr
    assert "duckdb" in table
    assert not any(name in plain for name in ("duckdb", "pyarrow", "tables.cells"))
    assert not re.search(r" pandas\b", table)


def test_a_saved_model_predicts_as_it_did(shell):
    folder = TESTS / "fixtures/format-2/table"
    shell(f"pylinear-predict --scores {folder}/loans.csv {folder}/loans.npz out")
    ours, saved = (pd.read_csv(path, sep=" ") for path in ("out", folder / "loans.scores"))
    pd.testing.assert_frame_equal(ours, saved)
