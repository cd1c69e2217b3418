"""Input that could be misread without a word: it gives the right rows, or an error."""

import io
import os
import threading
import time
from compression import bz2, gzip, lzma, zstd
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pylinear
from pylinear.errors import PylinearError
from pylinear.formats import source
from pylinear.formats.libsvm import Labels, map_rows, read_row_weights, read_table, read_tables

PACKERS = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd}
ERROR_VALUES = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#WERT!", "#¡VALOR!"]
TEXT = b"solver_type L2R_LR\nnr_class 2\nlabel 1 -1\nnr_feature 2\nbias -1\nw\n0.5 \n-1.25e-05 \n"


@pytest.fixture
def save(tmp_path):
    def write(content, name="a"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write


@pytest.mark.parametrize("labels", Labels)
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1 1:-1.#IND00 2:5", "not a finite number"),
        ("1 1:1 2:1.#INF 3:1", "not a finite number"),
        ("1.#QNAN 1:1", "not a finite number"),
        ("1 1:#N/A 2:1", "not a finite number"),
        ("1 1:2#note", "touches"),
        ("1 1:2e3#", "touches"),
        ("1# 1:2", "touches"),
        ("1 qid:3#x 1:2", "touches"),
        ("#N/A,1:2", "commas"),
    ],
)
def test_a_hash_that_is_no_comment_is_an_error(save, row, cause, labels):
    with pytest.raises(PylinearError, match=f"line 2 .*{cause}"):
        read_table(save(f"1 1:1\n{row}\n"), labels)


@pytest.mark.parametrize("word", [*ERROR_VALUES, "NaN", "-nan"])
def test_an_unknown_label_keeps_its_row_but_cannot_be_trained_on(save, word):
    path = save(f"#NVIDIA\n {word} 1:3\n# N/A\n2 1:4 #N/A\n")
    X, y = pylinear.read_libsvm(path, dense=True)
    assert_array_equal(np.column_stack([y, X]), [[np.nan, 3], [2, 4]])
    for labels in (Labels.WHOLE, Labels.REAL):
        with pytest.raises(PylinearError, match=r"line 2 .*not a finite number"):
            read_table(path, labels)
    with pytest.raises(PylinearError, match=r"line 2 .*has a label"):
        read_table(save(f"1:1\n{word} 1:1\n"), Labels.OPTIONAL)
    assert np.isnan(pylinear.read_libsvm(save(f"{word}\n"))[1]).tolist() == [True]


@pytest.mark.parametrize("word", ["#N/A", "1.#IND", "2#"])
def test_weights_of_rows_and_of_models_follow_the_same_rule(save, word):
    with pytest.raises(PylinearError, match="line 2 "):
        read_row_weights(save(f"1 #N/A\n{word}\n1\n"))
    with pytest.raises(PylinearError, match="line 9:"):
        pylinear.load(save(TEXT + f"{word}\n".encode()))


def test_a_lone_zero_entry_does_not_make_a_file_zero_based(save):
    assert read_table(save("1 2:1\n2 0:0.0\n"), Labels.WHOLE).index_range == (2, 2)
    assert read_table(save("1 0:0 2:1\n"), Labels.WHOLE).index_range == (0, 2)


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("padding", [0, 4, 300_000])
def test_every_stream_is_read(save, suffix, padding):
    texts = [b"1 1:1\n2 1", b"", b":2\n" + b"3 1:3\n" * 200_000]
    content = b"".join(PACKERS[suffix].compress(text) + bytes(padding) for text in texts)
    y = read_table(save(content, "a" + suffix), Labels.WHOLE).y
    assert np.bincount(y.astype(int)).tolist() == [0, 1, 1, 200_000]


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_cut_or_damaged_later_stream_is_refused(save, suffix):
    stream = PACKERS[suffix].compress(b"1 1:1\n" * 50)
    cuts = [stream[:size] for size in range(1, len(stream))]
    for later in [*cuts, b"XXXX" + stream[4:], stream[:4] + b"X" * 20 + stream[24:], b"\0\0x"]:
        with pytest.raises(PylinearError, match=r"cut off|damaged"):
            read_table(save(stream + later, "a" + suffix), Labels.WHOLE)


def test_a_standard_input_that_does_not_block_is_read_to_its_end(monkeypatch):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    monkeypatch.setattr(source, "STDIN", reading)

    def write():
        for piece in (b"1 1:1\n2 1", b":2\n", b"3 1:3\n"):
            time.sleep(0.02)
            os.write(writing, piece)
        os.close(writing)

    threading.Thread(target=write).start()
    assert read_table("-", Labels.WHOLE).y.tolist() == [1, 2, 3]
    os.close(reading)


def test_rows_of_a_pipe_are_answered_before_more_arrive(monkeypatch):
    reading, writing = os.pipe()
    monkeypatch.setattr(source, "STDIN", reading)
    # A reader that waits for more gets the end of the input, and the next write then fails.
    (watchdog := threading.Timer(20, os.close, [writing])).start()
    answers = map_rows("-", np.array([1]), lambda batch: batch.y.tolist(), False)
    for piece, labels in [(b"1 1:1\n", [1]), (b"2\r\n3 1", [2]), (b":1\n4\n", [3, 4])]:
        os.write(writing, piece)
        assert next(answers) == labels
    os.write(writing, b"x\n")
    with pytest.raises(PylinearError, match="line 5 "):
        next(answers)
    watchdog.cancel()
    os.close(writing)
    os.close(reading)


def test_a_line_beyond_the_budget_is_refused(save):
    path = save("1 1:1\n2 " + " ".join(f"{index}:1" for index in range(1, 2000)))
    assert len(list(read_tables(path, Labels.WHOLE, 100, max_line_bytes=20_000))) == 2
    with pytest.raises(PylinearError, match=r"line 2 .*--memory"):
        list(read_tables(path, Labels.WHOLE, 100, max_line_bytes=10_000))


def test_a_text_model_cut_anywhere_in_a_number_is_refused(save):
    for size in range(len(TEXT) - len(" \n") + 1):
        with pytest.raises(PylinearError, match="can't open model file"):
            pylinear.load(save(TEXT[:size]))


@pytest.mark.parametrize("end", [b"\r", b"\r\n"])
def test_a_text_model_may_have_any_line_ends(save, end):
    assert pylinear.load(save(TEXT.replace(b"\n", end))).weights.tolist() == [[0.5], [-1.25e-5]]
    with pytest.raises(PylinearError, match="line 7:"):
        pylinear.load(save(TEXT.replace(b"\n", end).replace(b"0.5", b"x")))


def test_a_deflated_model_loads_whole(save):
    path = save("")
    pylinear.train(np.eye(3), [1, 2, 3], mapping="orf", scale="maxabs").save(path)
    original = Path(path).read_bytes()
    np.savez_compressed(file := io.BytesIO(), **np.load(io.BytesIO(original)))
    pylinear.load(save(file.getvalue(), "deflated")).save(path)
    assert Path(path).read_bytes() == original
