"""The reader, against a few lines of plain Python."""

import bz2
import gzip
import lzma
import mmap
import os
import re
import threading
import tracemalloc
from compression import zstd
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_reader import non_zeros, plain_rows, rows_of

from pylinear import progress
from pylinear.errors import PylinearError
from pylinear.formats import chunks
from pylinear.formats.libsvm import Labels, map_rows, read_row_weights, read_table, read_tables
from pylinear.matrix import Dense, Sparse

BOM = "\ufeff"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")

    def save(content, name="a.svm"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(folder / name)

    return save


def refusal(path, labels=Labels.WHOLE):
    with pytest.raises(PylinearError) as caught:
        read_table(path, labels)
    assert str(caught.value).isprintable()
    return str(caught.value)


blanks = st.sampled_from([" ", " ", "\t", "  ", " \t "])
numbers = st.one_of(
    st.sampled_from(["1", "0", "-0", "+1", "1.", ".5", "0.0", "1E-3", "1e-310", "1e-999", "007"]),
    st.builds(
        "{1:{0}}".format,
        st.sampled_from(["", "g", ".16g", ".17g", ".18e", ".25f"]),
        st.floats(-1e300, 1e300),
    ),
)
indices = st.integers(0, 6) | st.integers(0, 300) | st.integers(0, 2**63 - 1)


@st.composite
def lines(draw):
    words = [draw(numbers), *draw(st.sampled_from([[], [], ["qid:7"]]))]
    for index in draw(st.lists(indices, max_size=7, unique=True)):
        form = draw(st.sampled_from(["{}:{}", "{}:{}", "+{}:{}", "00{}:{}", "{}: {}"]))
        words.append(form.format(index, draw(numbers)))
    start = draw(st.sampled_from(["", "", " ", BOM, "\n", "# 心臓 1:x\r\n"]))
    end = draw(st.sampled_from(["", "", " ", "\t#", " # id:4"]))
    return start + draw(blanks).join(words) + end


@st.composite
def files(draw):
    end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    return end.join(draw(st.lists(lines(), min_size=1, max_size=6))) + draw(
        st.sampled_from(["", end])
    )


@seeded
@given(files(), st.integers(1, 200))
def test_any_spelling_at_any_chunk_boundary(save, text, chunk_bytes):
    with patch.object(chunks, "CHUNK_BYTES", chunk_bytes):
        table = read_table(save(text), Labels.REAL)
    rows = plain_rows(text)
    seen = [index for _, entries in rows for index, _ in entries]
    assert rows_of(*table) == non_zeros(rows)
    assert table.feature_ids.tolist() == sorted({i for _, row in non_zeros(rows) for i, _ in row})
    assert table.index_range == ((min(seen), max(seen)) if seen else (1, 0))


@seeded
@given(files(), st.lists(st.integers(0, 400), max_size=4), st.integers(1, 30))
def test_spans_and_budgets_share_out_every_row_once(save, text, cuts, max_entries):
    path = save(text)
    spans = pairwise([0, *sorted(cuts), 10**6])
    tables = [
        table for span in spans for table in read_tables(path, Labels.REAL, max_entries, span)
    ]
    assert [row for table in tables for row in rows_of(*table)] == non_zeros(plain_rows(text))


@seeded
@given(files(), st.integers(1, 200), st.sets(indices, max_size=5))
def test_streamed_rows_keep_the_known_indices(save, text, chunk_bytes, others):
    rows = plain_rows(text)
    known = others | {index for _, entries in rows for index, _ in entries[::2]}
    ids = np.array(sorted(known), np.int64)
    with patch.object(chunks, "CHUNK_BYTES", chunk_bytes):
        parts = list(map_rows(save(text), ids, lambda rows: rows[:2], refuse_index_zero=False))
    assert [row for X, y in parts for row in rows_of(X, y, ids)] == non_zeros(
        rows, known.__contains__
    )


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_every_cut_of_a_file_keeps_its_line_numbers(save, end):
    text = end.join(["1 1:1", "", "# note", "2 2:1", "3 x", "4 y"])
    for cut in range(1, text.index("3 x") + 1):
        with patch.object(chunks, "CHUNK_BYTES", cut):
            assert "line 5 " in refusal(save(text))
        with pytest.raises(PylinearError, match="line 5 "):
            list(read_tables(save(text), Labels.REAL, 100, (cut, 100)))


def test_the_earliest_error_wins_deep_in_a_file(save):
    rows = ["1 1:0.5 2:0.25 3:0.125"] * 200_000
    rows[130_000], rows[190_000] = "1 3:1 2:1 3:1", "oops"
    path = save("\n".join(rows))
    assert refusal(path).startswith(f"Wrong input format at line 130001 of {path}: index 3 appears")


@pytest.mark.parametrize("size", [mmap.PAGESIZE, chunks.CHUNK_BYTES])
def test_a_file_that_ends_exactly_on_a_boundary(save, size):
    table = read_table(save("1 7:12345678".rjust(size)), Labels.WHOLE)
    assert rows_of(*table) == [(1, [(7, 12345678)])]


def test_a_row_longer_than_a_chunk(save):
    order = np.random.default_rng(0).permutation(400_000)
    row = " ".join(f"{index}:{index + 1}" for index in order)
    table = read_table(save(f"1 0:5\n2 {row}\n3 1:7"), Labels.WHOLE)
    assert table.X.starts.tolist() == [0, 1, 400_001, 400_002]
    assert np.array_equal(table.X.values, [5, *range(1, 400_001), 7])


@pytest.mark.parametrize(("n_entries", "storage"), [(11, Sparse), (12, Dense), (16, Dense)])
def test_storage_follows_density(save, n_entries, storage):
    values = np.zeros(16)
    values[[0, 5, 10, 15, 1, 2, 4, 7, 8, 13, 14, 3, 6, 9, 11, 12][:n_entries]] = range(
        1, n_entries + 1
    )
    text = "\n".join("1 1:{} 2:{} 5:{} 9:{}".format(*row) for row in values.reshape(4, 4))
    table = read_table(save(text), Labels.WHOLE)
    assert type(table.X) is storage
    assert rows_of(*table) == non_zeros(plain_rows(text))


@pytest.mark.parametrize("late", [65_535, 65_536, 2**40])
def test_a_large_index_may_come_after_many_chunks_of_small_ones(save, late):
    text = "1 1:2 7:3\n" * 500 + f"2 7:4 {late}:5\n" + "3 2:6\n" * 50
    with patch.object(chunks, "CHUNK_BYTES", 64):
        table = read_table(save(text), Labels.WHOLE)
    assert table.feature_ids.tolist() == [1, 2, 7, late]
    expected = [[2, 0, 3, 0]] * 500 + [[0, 0, 4, 5]] + [[0, 6, 0, 0]] * 50
    assert table.X.dot(np.eye(4)).tolist() == expected


def test_tables_keep_to_their_budgets(save):
    path = save("1 1:1 2:1 3:1\n" * 1000)
    sizes = [4 * len(table.y) for table in read_tables(path, Labels.WHOLE, 200, first_entries=1000)]
    assert sum(sizes) == 4000
    assert 900 < sizes[0] <= 1000
    assert all(100 < size <= 200 for size in sizes[1:-1])


def test_many_hashed_indices_take_little_memory(save):
    ids = np.arange(1, 30_001) << 48
    path = save("".join(f"1 {index}:1\n" for index in [*ids[::-1], *ids]))
    tracemalloc.start()
    with patch.object(chunks, "CHUNK_BYTES", 10_000):
        table = read_table(path, Labels.WHOLE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(table.feature_ids[table.X.indices], [*ids[::-1], *ids])
    assert np.array_equal(table.feature_ids, ids)
    assert peak < 50e6


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 2:0 2:1", "index 2 appears twice"),
        ("1 2:", "index 2 has no value"),
        ("1 2: 3:1", "index 2 has no value"),
        ("1 2:.", "not a number"),
        ("1 2:1e", "not a number"),
        ("1 2:1_000", "not a number"),
        ("1 2:0x1p0", "not a number"),
        ("1 2:nan", "not a finite number"),
        ("1 2:-inf", "not a finite number"),
        ("1 2:1e999", "too large"),
        ("1 2:1,5", "decimal comma"),
        ("1 2:1,3:1", "comma"),
        ("1 2 :1", "before the colon"),
        ("1 -3:1", "not a whole number"),
        ("1 age:1", "not a whole number"),
        (f"1 {2**63}:1", r"past 2\^63"),
        (f"1 {2**64 + 1}:1", r"past 2\^63"),
        ("1 0.5 0.3", "no index"),
        ("1 1:1 note", "comment starts with #"),
        ("1 0:7:0.5", "libffm"),
        ("1,0.5,0.3", "CSV"),
        ("1;0,5;0,3", "semicolons"),
        ("1,2 1:1", "multi-label"),
        ("spam 1:1", "number the classes"),
        ("label x1 x2", "header row"),
        ("nan 1:1", "not a finite number"),
        ("1:1 2:1", "no label"),
        ("0.5 1:1", "-s 11"),
        (f"{2**53 + 1} 1:1", r"past 2\^53"),
        ("1\xa01:1", "non-breaking space"),
        ("1 1:\N{MINUS SIGN}1", "minus sign"),
        ("1 1:1\f", "invisible"),
        ("solver_type L2R_LR", "a model, not data"),
    ],
)
def test_a_bad_row_is_explained(save, line, cause):
    assert re.search(f"at line 2 of .*a.svm: .*{cause}", refusal(save(f"1 1:1\n{line}\n1 1:1\n")))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        *[("1 1:1\n".encode(code), "UTF-16") for code in ("utf-16", "utf-16-le", "utf-16-be")],
        (gzip.compress(b"1 1:1\n", mtime=0), r"\.gz"),
        (bz2.compress(b"1 1:1\n"), r"\.bz2"),
        (lzma.compress(b"1 1:1\n"), r"\.xz"),
        (b"", "empty"),
        (b"\n# nothing\n", "no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_kind_is_explained(save, content, cause):
    assert re.search(cause, refusal(save(content)))


def test_missing_files_and_directories(tmp_path):
    assert refusal(f"{tmp_path}/none").startswith(f"can't open input file {tmp_path}/none: No such")
    assert refusal(str(tmp_path)).startswith(f"can't open input file {tmp_path}: ")


def test_endless_lines_are_refused(save):
    assert "binary" in refusal(save(bytes(3 * chunks.CHUNK_BYTES)))
    with patch.multiple(chunks, CHUNK_BYTES=100, MAX_LINE_BYTES=1000):
        assert re.search("line 2 .* longer than", refusal(save("1\n1" + " " * 5000)))


def test_whole_labels_are_exact_up_to_the_limit(save):
    labels = [2**53, -(2**53), 2**53 - 1]
    assert read_table(save("\n".join(map(str, labels))), Labels.WHOLE).y.tolist() == labels


@pytest.mark.parametrize("chunk_bytes", [1, 1000])
def test_optional_labels_are_all_or_none(save, chunk_bytes):
    with patch.object(chunks, "CHUNK_BYTES", chunk_bytes):
        assert read_table(save(f"{BOM}# 1\n\nqid:1 1:1\n2:1"), Labels.OPTIONAL).y is None
        assert read_table(save("# 1:1\n3 #:\n4 2:1"), Labels.OPTIONAL).y.tolist() == [3, 4]
        assert re.search("line 2 .*has no label", refusal(save("1 1:1\n1:1"), Labels.OPTIONAL))
        assert re.search("line 2 .*has a label", refusal(save("1:1\n1 1:1"), Labels.OPTIONAL))


def test_index_zero_can_be_refused(save):
    with pytest.raises(PylinearError, match=r"line 2 .*index 0.*--zero-based"):
        list(map_rows(save("1 1:1\n1 0:1"), np.array([1]), lambda rows: 0, refuse_index_zero=True))


@pytest.mark.parametrize(
    ("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma), (".zst", zstd)]
)
def test_archives(save, suffix, module):
    text = "".join(f"{i} {i}:{i}.5\n" for i in range(3000))
    archive, fractions = module.compress(text.encode()), []
    with patch.object(chunks, "CHUNK_BYTES", 1000), progress.reported_to(fractions.append):
        table = read_table(save(archive, f"a{suffix}"), Labels.WHOLE)
    assert rows_of(*table) == plain_rows(text)
    assert sum(fractions) == pytest.approx(1)
    assert len(fractions) > 2
    assert f"a{suffix}: the archive is cut off" in refusal(save(archive[:-40], f"a{suffix}"))
    assert f"a{suffix}: the archive is damaged" in refusal(save(text, f"a{suffix}"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["1 1:2 3:4\n" * 300_000], daemon=True).start()
    table = read_table(str(pipe), Labels.WHOLE)
    assert np.array_equal(table.X.values, np.tile([2, 4], (300_000, 1)))


def test_row_weights(save):
    assert read_row_weights(save(f"{BOM}1\r\n\r\n 0 # none\r\n2.5")).tolist() == [1, 0, 2.5]
    for line, cause in [("-1", "negative"), ("1 2", "one weight per line"), ("nan", "finite")]:
        with pytest.raises(PylinearError, match=f"line 2 .*{cause}"):
            read_row_weights(save(f"1\n{line}\n"))
