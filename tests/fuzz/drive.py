"""Feed mutated files to the readers. Each must give a sound result, or a one-line refusal."""

import io
import random
import sys
import time
import zipfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from plain_reader import non_zeros, plain_rows, rows_of

from pylinear._loops import parsing
from pylinear.errors import PylinearError
from pylinear.features.fourier import Fourier
from pylinear.features.hadamard import Hadamard
from pylinear.features.nystroem import Nystroem
from pylinear.features.scaling import Scaling
from pylinear.formats import chunks
from pylinear.formats.libsvm import Labels, map_rows, read_row_weights, read_table, read_tables
from pylinear.formats.models import load_model, write_model
from pylinear.formats.numbers import format_rows
from pylinear.matrix import Sparse
from pylinear.model import Model
from pylinear.parallel import threads
from pylinear.tables.cells import Strings

FRAGMENTS = [
    *(bytes([byte]) for byte in b"0123456789 \t\r\n:.+-eE#,\0\xff"),
    *b"qid: nan 1e308 1e-324 4194303 4194304 2147483647 9007199254740993 null []".split(),
    *(b"%d" % (2**bits - less) for bits in (63, 64) for less in (0, 1)),
    *(byte * length for byte in (b"0", b"9", b" ") for length in (7, 8, 20, 400)),
    b"\xef\xbb\xbf",
    *b"#N/A #DIV/0! #VALUE! #GETTING_DAT 1.#IND -NaN 0:0".split(),
    b"\r\n",
    b"\n#N/A ",
]


def mutate(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([0, 1, 1, 2, 3, 8])):
        at, other = (rng.randint(0, len(content)) for _ in range(2))
        new = rng.choice([rng.choice(FRAGMENTS), rng.randbytes(1), content[other : other + 9], b""])
        content[at : at + rng.choice([0, 1, len(new), len(new), 5])] = new
    return bytes(content[: rng.randint(0, len(content))] if rng.random() < 0.1 else content)


def some_number(rng):
    value = rng.choice([1, 0, rng.gauss(0, 1), rng.random() * 10.0 ** rng.randint(-323, 308)])
    return format(value, rng.choice(["g", "g", ".0f", ".16g", ".18e", ".22f"]))


def some_rows(rng):
    top = rng.choice([5, 12, 1000, 10**9, 2**63 - 1])
    value = rng.choice([lambda: 1, lambda: round(rng.gauss(0, 1), 6), lambda: some_number(rng)])
    lines = []
    for _ in range(rng.randint(1, 6)):
        indices = rng.sample(range(top), rng.randint(0, min(top, 12)))
        entries = [f"{index}:{value()}" for index in rng.choice([sorted(indices), indices])]
        lines.append(" ".join([str(rng.randint(-1, 3)), *entries]))
    return rng.choice(["\n", "\r\n", "\r"]).join(lines).encode()


def loops_with_no_room_to_spare(rng, path):
    """The reader's buffers have slack, in which an overrun would pass unseen."""
    path.write_bytes(text := mutate(rng, some_rows(rng)) + rng.choice([b"\n", b"\r"]))
    padded = np.frombuffer(text + bytes(parsing.PADDING), np.uint8).copy()
    n_rows, n_entries = len(text.splitlines()), min(text.count(b":"), len(text) // 4)
    arrays = [np.empty(n_rows), np.empty(n_rows, np.int64)]
    arrays += [np.empty(n_entries, np.int64), np.empty(n_entries)]
    flags = [rng.random() < share for share in (0.8, 0.5, 0.5)]
    parsing.parse_rows(padded, len(text), *flags, rng.randint(0, 1), *arrays)
    numbers = np.frombuffer(text.replace(b":", b" ") + bytes(parsing.PADDING), np.uint8).copy()
    parsing.parse_numbers(numbers, len(text), False, -np.inf, np.empty(len(text) // 2))


def table_cells(rng, path):
    usual = rng.choice([some_number(rng), "2024-02-29T23:59:59.25+05:30", "12:30 UTC", "1.234,5"])
    path.write_bytes(text := mutate(rng, usual.encode()))
    cells = [text.decode(errors="replace")] * 2
    strings = Strings(Strings.of(cells).text.copy(), Strings.of(cells).offsets)  # with no slack
    assert np.array_equal(*strings.numbers().values, equal_nan=True)
    assert strings.texts().distinct == cells[:1]
    assert len(set(strings.hashes())) == bool(text)


def data(rng, path):
    path.write_bytes(text := mutate(rng, some_rows(rng)))
    table = read_table(str(path), rng.choice([Labels.WHOLE, Labels.REAL]))
    expected = non_zeros(plain_rows(text))
    assert rows_of(*table) == expected

    spans = pairwise([0, rng.randint(0, len(text)), len(text)])
    tables = [part for span in spans for part in read_tables(str(path), Labels.REAL, 40, span)]
    assert [row for part in tables for row in rows_of(*part)] == expected

    known = table.feature_ids[::2]
    parts = map_rows(str(path), known, lambda rows: rows_of(rows.X, rows.y, known), False)
    assert [row for part in parts for row in part] == non_zeros(expected, known.__contains__)


def row_weights(rng, path):
    text = mutate(rng, "\n".join(some_number(rng).lstrip("-") for _ in range(5)).encode())
    path.write_bytes(text)
    assert read_row_weights(str(path)).tolist() == [label for label, _ in plain_rows(text)]


def printing(rng, path):
    path.write_bytes(bits := rng.randbytes(8 * 50))
    values, digits = np.frombuffer(bits), rng.randint(1, 17)
    expected = b" ".join(b"%.*g" % (digits, value) for value in values.tolist()) + b"\n"
    assert format_rows(values[np.newaxis], digits) == expected


def some_model(rng):
    solver, n_labels, n_targets = rng.choice(
        [(0, 2, 1), (1, 3, 3), (4, 2, 2), (11, 0, 1), (21, 0, 1)]
    )
    weights = np.random.default_rng(rng.getrandbits(32)).normal(size=(5, n_targets))
    ids, labels = np.array([1, 2, 5]), np.arange(n_labels)
    return Model(solver, weights[:3], ids, (1, 6), 1.0, weights[3], weights[4], 0.0, labels, {})


def some_mapped_model(rng):
    landmarks = Sparse(np.ones(3), np.array([0, 2, 1], np.int32), np.array([0, 2, 3]), 3)
    mapping = rng.choice(
        [
            Fourier("rff", 1.0, 0, np.ones((3, 2), np.float32)),
            Hadamard.draw(1.0, 0, 3, 2),
            Nystroem.fit(1.0, 0, landmarks),
        ]
    )
    model = some_model(rng)
    return model._replace(
        weights=np.ones((mapping.n_outputs, len(model.offsets))),
        mapping=mapping,
        scaling=Scaling(np.ones(3), np.zeros(3)),
    )


def saved(model, format):
    write_model(model, file := io.BytesIO(), format)
    return file.getvalue()


def use_model(path):
    model = load_model(str(path))
    n_inputs = len(model.feature_ids)
    row = Sparse(
        np.ones(n_inputs), np.arange(n_inputs, dtype=np.int32), np.array([0, n_inputs]), n_inputs
    )
    with np.errstate(all="ignore"):
        assert len(model.rule.decide(model.scores(row))) == 1


def text_model(rng, path):
    path.write_bytes(mutate(rng, saved(some_model(rng), "liblinear")))
    use_model(path)


def archive(rng, path):
    content = saved(some_model(rng), "npz")
    if rng.random() < 0.5:
        np.savez_compressed(file := io.BytesIO(), **np.load(io.BytesIO(content)))
        content = file.getvalue()
    path.write_bytes(mutate(rng, content))
    use_model(path)


def archive_with_sound_checksums(rng, path):
    model = rng.choice([some_model, some_mapped_model])(rng)
    original = zipfile.ZipFile(io.BytesIO(saved(model, "npz")))
    members = {name: original.read(name) for name in original.namelist()}
    name = rng.choice(list(members))
    if name == "meta.npy" and rng.random() < 0.8:
        meta = str(np.load(io.BytesIO(members[name]))).encode()
        np.save(file := io.BytesIO(), mutate(rng, meta).decode("latin-1"))
        members[name] = file.getvalue()
    else:
        members[name] = mutate(rng, members[name])
    with zipfile.ZipFile(path, "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    use_model(path)


# How often each is picked; the bare loops are quick, and matter most.
TARGETS = {
    loops_with_no_room_to_spare: 20,
    table_cells: 10,
    data: 2,
    row_weights: 1,
    printing: 2,
    text_model: 1,
    archive: 1,
    archive_with_sound_checksums: 2,
}


def main(folder, seconds, seed):
    folder.mkdir(exist_ok=True)
    rng, deadline = random.Random(seed), time.monotonic() + seconds
    tried, refused = Counter(), Counter()
    while time.monotonic() < deadline:
        (target,) = rng.choices(list(TARGETS), TARGETS.values())
        chunks.CHUNK_BYTES = rng.choice([7, 64, 300, 1 << 20])
        tried[target] += 1
        try:
            target(rng, folder / target.__name__)
        except PylinearError as error:
            assert str(error).isprintable(), error
            refused[target] += 1
    for target in TARGETS:
        print(f"{target.__name__}: {tried[target]} inputs, {refused[target]} refused")


if __name__ == "__main__":
    assert Path(parsing.__file__).is_relative_to(Path(sys.argv[1]).parent), "use run.py"
    with threads(2):
        main(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
