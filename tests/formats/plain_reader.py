"""What the reader must agree with, as lists of (label, [(index, value), ...])."""

import re
from itertools import pairwise

import numpy as np

from pylinear.matrix import Dense


def plain_rows(text):
    rows = []
    for line in (text.encode() if isinstance(text, str) else text).splitlines():
        line = re.sub(rb"^(\xef\xbb\xbf)+", b"", line)
        line = re.sub(rb"^[ \t]*(#N/A|#DIV/0!|#VALUE!)(?![A-Za-z])", b"nan", line)
        line = re.sub(rb"(^|[ \t])#.*|qid:[^ \t#]*", b"", line)
        if words := re.sub(rb":[ \t]+", b":", line).split():
            pairs = [word.split(b":") for word in words[1:]]
            rows.append((float(words[0]), sorted((int(i), float(v)) for i, v in pairs)))
    return rows


def non_zeros(rows, keep=lambda index: True):
    return [(label, [(i, v) for i, v in entries if v and keep(i)]) for label, entries in rows]


def rows_of(X, y, feature_ids, *_):
    if isinstance(X, Dense):
        entries = [(np.flatnonzero(row), row[row != 0]) for row in X.values]
    else:
        entries = [(X.indices[a:b], X.values[a:b]) for a, b in pairwise(X.starts)]
    assert X.shape == (len(y), len(feature_ids))
    return [
        (label, list(zip(feature_ids[columns].tolist(), values.tolist(), strict=True)))
        for label, (columns, values) in zip(y.tolist(), entries, strict=True)
    ]
