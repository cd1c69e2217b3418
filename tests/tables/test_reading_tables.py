"""From a file to an encoding and rows."""

import bz2
import gzip
import io
import lzma
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pylinear import PylinearError, PylinearWarning
from pylinear.features.encoding import Encoding
from pylinear.settings import Settings
from pylinear.tables import source, survey
from pylinear.tables.applying import TableRows, open_like
from pylinear.tables.files import open_table
from pylinear.tables.roles import Roles
from pylinear.workflow.tables import load_table

LOANS = pd.read_csv(Path(__file__).parents[2] / "data/loans.csv", nrows=60)
CLEAN = LOANS.to_csv(index=False)
SMALL_BATCHES = 0  # a budget


def dense(X):
    return X.dot(np.eye(X.shape[1]))


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def save(content, name="t.csv"):
        (path := folder / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


def load(path, label="y", encoding=None, solver=1, weights=None, **roles):
    roles = Roles(label, **roles)
    with open_table(path, roles.names, encoding, SMALL_BATCHES) as table:
        data = load_table(table, roles, Settings(solver), weights)
    return data.encoding, dense(data.X.whole), data.examples.whole.y


def apply(path, encoding, decimal=None):
    with open_like(encoding, path, None) as table:
        parts = list(TableRows(table, encoding, decimal).map(lambda X, y: (dense(X), y)))
    y = None if parts[0][1] is None else np.concatenate([y for _, y in parts])
    return np.vstack([X for X, _ in parts]), y


def column(*cells, header="x;y"):
    return "\n".join([header, *(f"{cell};{n % 2}" for n, cell in enumerate(cells))])


def test_the_rows_are_those_that_pandas_makes(save):
    encoding, X, y = load(save(CLEAN), "Status")
    numbers = LOANS[["Age", "Amount", "Income", "Months"]].assign(
        Opened=(pd.to_datetime(LOANS.Opened) - pd.Timestamp(0)).dt.days
    )
    texts = pd.get_dummies(LOANS[["Home", "Job"]].fillna(""))
    expected = pd.concat([numbers.fillna(numbers.mean()), LOANS.Income.isna(), texts], axis=1)
    np.testing.assert_allclose(X, expected.to_numpy(float), rtol=1e-13)
    assert [encoding.classes[int(code)] for code in y] == list(LOANS.Status)
    assert encoding.feature_names()[4:8] == [
        "Opened", "Income is missing", "Home is empty", "Home = owner",
    ]  # fmt: skip
    assert list(encoding.left_out) == ["Id"]


def parquet(table):
    table.to_parquet(file := io.BytesIO())
    return file.getvalue()


RESAVED = {
    "semicolons.csv": "\ufeff"
    + LOANS.to_csv(index=False, sep=";", decimal=",").replace("\n", "\r\n"),
    "tabs.TXT": LOANS.to_csv(index=False, sep="\t", quoting=1),
    "pipes": LOANS[LOANS.columns[::-1]].to_csv(index=False, sep="|"),
    "index.csv": LOANS.to_csv(),
    "thousands.csv": LOANS.assign(Amount=LOANS.Amount.map("{:,}".format)).to_csv(index=False),
    "titled.csv": f'"Loans,\nspring",,,,,,,,\nStatus,final\n\n{CLEAN},,,,,,,,\n,,,,,,,,\n\n',
    "mixed.csv": CLEAN.replace("\n", "\r\n", 20).replace("L0030", "  \nL0030"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "spaced.csv": CLEAN.replace(",", " , ").replace("\n", ",\n"),
    "year=2024/x [a]*'.csv": CLEAN,
    "back\\slash [a].csv": CLEAN,
    "t.csv.gz": gzip.compress(CLEAN.encode()),
    "t.csv.bz2": bz2.compress(CLEAN.encode()),
    "t.csv.xz": lzma.compress(CLEAN.encode()),
    "t.csv.zst": zstd.compress(CLEAN.encode()),
    "year=2024/t [a].pq": parquet(LOANS.astype({"Opened": "datetime64[ns]", "Job": "category"})),
    "index.parquet": parquet(LOANS.set_axis(np.arange(60) ** 2)),
}


@pytest.mark.parametrize("name", RESAVED)
def test_a_resaved_table_gives_the_same_rows(save, name):
    (encoding, *clean), path = load(save(CLEAN), "Status"), save(RESAVED[name], name)
    for rows in (load(path, "Status")[1:], apply(path, encoding)):
        for ours, expected in zip(rows, clean, strict=True):
            np.testing.assert_allclose(ours, expected, rtol=1e-13)


@settings(max_examples=15)
@given(
    st.lists(st.text("a,;|\t\"' #\n", min_size=1).map("<{}>".format), min_size=2, max_size=8),
    st.sampled_from(",;|\t"),
)
def test_any_text_survives_any_delimiter(save, cells, delimiter):
    table = pd.DataFrame({"x": cells, "y": 1})
    encoding, X, _ = load(save(table.to_csv(index=False, sep=delimiter)))
    read = [encoding.texts[0].values[place] for place in X.argmax(axis=1)]
    assert read == [cell.replace("\n", " ") for cell in cells]


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        (["1,234", "2,5"], None, [1.234, 2.5]),
        (["1,234", "2.5"], None, [1234, 2.5]),
        (["1.234", "2,5"], None, [1234, 2.5]),
        (["1,234", "5"], ".", [1234, 5]),
        (["1,234", "5"], ",", [1.234, 5]),
        (["1,001"] * 1500 + ["0,5"], None, [1.001] * 1500 + [0.5]),
        (["1"] * 1500 + ["1.6"], None, [1] * 1500 + [1.6]),
        (["12:00", "1970-01-03"], None, [0.5, 2]),
    ],
)
def test_numbers(save, cells, decimal, expected):
    path = save(column(*cells))
    encoding, X, _ = load(path, decimal=decimal)
    assert X[:, 0].tolist() == apply(path, encoding)[0][:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["None", "NA", "", "a", "#N/A"], ["", "#N/A", "NA", "None", "a"]),
        (["12"] * 2500 + ["007"], ["007", "12"]),
        ([""] * 2500 + ["b", "a", "b"], ["", "a", "b"]),
        (["36 months", "60 months"], ["36 months", "60 months"]),
        ([f"k{n}" for n in range(600)] * 2, sorted(f"k{n}" for n in range(600))),
    ],
)
def test_text_is_judged_by_the_whole_column(save, cells, values):
    encoding, X, _ = load(save(column(*cells)))
    assert encoding.texts[0].values == values
    assert [values[place] for place in X.argmax(axis=1)] == cells


def test_categorical_keeps_codes_and_ids(save):
    encoding, *_ = load(save(CLEAN), "status", categorical=("Months", "Id"), ignore=("Home",))
    assert [(c.name, len(c.values)) for c in encoding.texts] == [
        ("Id", 60),
        ("Job", 3),
        ("Months", 5),
    ]
    as_floats = save(parquet(LOANS.astype({"Months": float})))
    assert (apply(as_floats, encoding)[0] == apply(save(CLEAN, "u"), encoding)[0]).all()


def test_rows_without_a_label_teach_nothing(save):
    encoding, X, y = load(save("x,c,y\n1,a,1\n100,b,\n,a,-1\n4,a,1\n"), weights=np.r_[1, 9, 1, 2.0])
    assert (X.tolist(), y.tolist()) == ([[1, 0, 1], [3, 1, 1], [4, 0, 1]], [1, -1, 1])
    assert encoding.n_unlabelled == 1


def test_new_rows_may_have_new_gaps_values_and_labels(save):
    encoding, *_ = load(save("x,c,y\n1,a,no\n3,b,yes\n"))
    X, y = apply(save("y,more,c,x\nyes,,z,\n,,,\nmaybe,,a,7\n,,,\n"), encoding)
    assert X.tolist() == [[2, 0, 0], [2, 0, 0], [7, 1, 0]]
    np.testing.assert_equal(y, [1, np.nan, 2])
    with pytest.warns(PylinearWarning, match="column c .* never saw in 30 of 30"):
        assert apply(save("x,c\n" + "1,A\n" * 30), encoding)[1] is None


def test_a_single_column_keeps_its_gaps_and_commas(save):
    encoding, *_ = load(save("x,y\n1,0\n3,1\n"))
    assert apply(save('x\n1,5\n\n5\n""\n\n'), encoding)[0][:, 0].tolist() == [1.5, 2, 5, 2]
    with pytest.raises(PylinearError, match="line 4, column x: 'a'"):
        apply(save("x\n1\n\na\n"), encoding)


def test_without_a_header_columns_are_numbered(save):
    encoding, X, _ = load(save("p;1,5;a\ne;2,5;b\np;3,5;a\n"), "1")
    assert X.tolist() == [[1.5, 1, 0], [2.5, 0, 1], [3.5, 1, 0]]
    assert apply(save("9;b\n"), encoding)[0].tolist() == [[9, 0, 1]]
    encoding, X, _ = load(save("0,1,2\n1,5,6\n0,7,8\n"), "0")  # as pandas names them
    assert X.tolist() == apply(save("1,2\n5,6\n7,8\n"), encoding)[0].tolist() == [[5, 6], [7, 8]]
    assert len(load(save("1,2\n3,4\n"), "", solver=21)[1]) == 2


@pytest.mark.parametrize("name", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(save, name):
    path = save("x,y\nfoo,0\ncafé,1\n".encode(name))
    with pytest.raises(PylinearError, match="--encoding"):
        load(path)
    assert load(path, encoding=name)[0].texts[0].values == ["café", "foo"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            'T\n\nx,c,y\n1,"a\nb",0\n\n2,a,1\n12oo,a,1\n',
            "line 8, column x: '12oo'.*--categorical x",
        ),
        (column(*range(3000), "inf"), "line 3002, column x: 'inf'"),
        (column("1,234", "5,678"), "line 2, column x: '1,234'.*--decimal"),
        (column("1.234", "5"), "line 2, column x: '1.234'.*--decimal"),
        (column("1.5", "2.5", "3,5"), "line 4, column x: '3,5'.*decimal point"),
        (column(*(f"{n}/03/24" for n in range(1, 30))), "line 2, column x.*ISO"),
        (column(*(f"${n}" for n in range(30))), "line 2, column x.*unit"),
        (column("2024-01-01", "2024-01-02", "45000"), "line 4, column x.*not a date"),
        (column(*range(10), 45), "line 12, column x.*row of totals"),
        ("x,y\n1,0\n2\n3,1\n", "line 3: the row has 1 of 2 cells.*column y"),
        ("x,y\n" + "1,0\n" * 3000 + "2,a,1\n", "line 3002: the row has 3 of 2"),
        ('x,y\n1,0\n  \n"a"b,1\n', "line 4: a quote"),
        ('x,y\n1,0\n"2,1\n3,1\n', "line 3: a quote"),
        (b"x,y\n" + b"a,0\n" * 3000 + b"\xe9,1\n", "line 3002.*--encoding"),
        ("x,y\n1,0\n" + "a" * 3_000_000 + ",1\n", "line 3.*limit of 2 MB"),
        ("T\nx,y,x\n1,0,2\n", "line 2: columns 1 and 3 are both named 'x'"),
        ("x,z\n1,y\n2,n\n", "no column 'y'.* x, z$"),
        ("x,y\n1,0\n2,0.5\n", "line 3, column y: '0.5'.*-s 11"),
        ("x,y\n1,\n", "no labels"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
        ("y\n1\n", "no column to learn from"),
        (column(*(f"k{n}" for n in range(30))), "no column to learn from; x is left out"),
        (b"PK\x03\x04", "save the table as CSV"),
        (b"PAR1 and no more", "can't read"),
        (parquet(pd.DataFrame({"x": [[1]], "y": 1})), "column x: a list.*--ignore"),
        (parquet(pd.DataFrame({"x": [1, np.inf], "y": 1})), "row 2, column x: 'inf'"),
    ],
    ids=lambda value: repr(value)[:25],
)
def test_a_fault_is_named(save, content, message):
    with pytest.raises(PylinearError, match=message) as caught:
        load(save(content))
    assert "t.csv" in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_packed_file_that_is_cut_off_is_refused(save):
    packed = zstd.compress(CLEAN.encode() * 200)
    with pytest.raises(PylinearError, match="cut off"):
        load(save(packed[:-5], "t.zst"), "Status")


def test_a_late_harmless_line_repeats_no_row(save):
    encoding, *_ = load(save("x,y\n1,0\n"))
    text = "x,y\n" + "".join(f"{n},0\n" for n in range(400_000)) + " \n400000,1\r\n"
    assert (apply(save(text), encoding)[0][:, 0] == np.arange(400_001)).all()


def test_limits(save, monkeypatch):
    with pytest.raises(PylinearError, match=f"limit is {source.MAX_COLUMNS}"):
        load(save(",".join(["y", *map("x{}".format, range(source.MAX_COLUMNS))])))
    monkeypatch.setattr(survey, "MAX_VALUES", 5)
    with pytest.raises(PylinearError, match=r"over 5 values.*column Home"):
        load(save(CLEAN), "Status")


@pytest.mark.parametrize(
    "damage",
    [(b"{", b"["), (b"false", b"0"), (b'"owner", ', b""), (b', "repaid"', b""), (b"mean", b"m")],
)
def test_a_damaged_encoding_is_refused(save, damage):
    encoding, X, _ = load(save(CLEAN), "Status")
    array = encoding.to_array()
    assert Encoding.restore(array, X.shape[1], np.r_[0, 1]) == encoding
    damaged = np.frombuffer(array.tobytes().replace(*damage), np.uint8)
    with pytest.raises(ValueError, match="'encoding' is invalid"):
        Encoding.restore(damaged, X.shape[1], np.r_[0, 1])
