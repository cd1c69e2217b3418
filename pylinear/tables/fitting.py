"""From a table to its encoding, and to the rows and labels that are trained on."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.errors import PylinearError, warn
from pylinear.features.encoding import UNSEEN, Encoding, NumberColumn, TextColumn
from pylinear.matrix import Stored
from pylinear.problems import Task
from pylinear.tables.cells import key_of, tidy
from pylinear.tables.census import Kind
from pylinear.tables.roles import Roles
from pylinear.tables.scanning import Column, Scanner
from pylinear.tables.source import Request, Source, fold
from pylinear.tables.survey import GUESS_ROWS, Keep, Raw, Survey, survey

MIN_SUMMED = 5  # a total is of at least so many numbers other than 0
LARGEST_CLASS = 2**53
AN_ID, NO_VALUES, NO_NAME = "nearly all of its values differ", "it is empty", "it has no name"
LABEL_REMEDIES = {
    Task.CLASSIFICATION: ", or pass --categorical {}",
    Task.REGRESSION: "; the labels of a regression must be numbers",
    Task.ONE_CLASS: "; for -s 21 without labels, pass --label '' --ignore {}",
}


class Totals(NamedTuple):
    """Over the rows that have a label."""

    n_rows: int
    n_unlabelled: int
    means: Array  # of each number column, or 0 if it has no numbers
    n_gaps: Array
    is_used: list[Array]  # for each value of each text column


class TrainingTable:
    """Reads the whole table. `weights` has one for each row, if it is given."""

    def __init__(
        self, source: Source, roles: Roles, task: Task, weights: Array | None, keep: Keep
    ) -> None:
        self._source, self._task = source, task
        self._label, columns, fixed = _columns(source, roles, task)
        scanner = Scanner(source, roles.decimal)
        self._found = found = survey(scanner, columns, fixed, self._label, keep)
        self._numeric, self._textual = found.names(Kind.NUMBER), found.names(Kind.TEXT)
        self._require_numbers(found)
        self._refuse_totals()
        self.weights: Array | None = None
        totals = self._add_up(weights)
        self.n_rows = totals.n_rows
        left_out = dict.fromkeys(found.names(Kind.ID), AN_ID)
        self._number_places, numbers = self._number_columns(totals, left_out)
        self._codes: dict[str, Array] = {}  # from a vocabulary's to the encoding's
        values = {name: self._values(name, totals) for name in self._textual}
        classes = values.pop(self._label, [])
        left_out |= {str(n + 1): NO_NAME for n, name in enumerate(source.names) if not name}
        self.encoding = Encoding(
            numbers=numbers,
            texts=[TextColumn(*item) for item in values.items()],
            label=self._label,
            classes=classes,
            left_out=left_out,
            n_unlabelled=totals.n_unlabelled,
            n_unnamed=0 if source.has_header else len(source.names),
            delimiter=source.delimiter,
            decimal=scanner.mark,
        )
        self.n_entries = self._count_entries(totals)
        if not self.encoding.n_features:
            reasons = "".join(f"; {name} is left out, as {why}" for name, why in left_out.items())
            raise PylinearError(f"{source.title} has no column to learn from{reasons}")
        _warn_of_twins(classes)

    def blocks(self) -> Iterator[tuple[Stored, Array]]:
        """Consecutive rows with their labels. It can be run once, and frees what it has used."""
        parts = self._found.parts
        taken = (parts.pop(0) for _ in range(len(parts)))
        return parallel.stream(lambda fetch: self._encode(fetch()), taken, ahead=1)

    def _encode(self, raw: Raw) -> tuple[Stored, Array]:
        _, numbers, codes = _labelled(raw, self._has_label(raw))
        coded = {n: self._codes[n][column] for n, column in zip(self._textual, codes, strict=True)}
        if self._label in coded:
            y = coded.pop(self._label).astype(np.float64)
        elif self._label and self._task is not Task.ONE_CLASS:
            y = numbers[self._numeric.index(self._label)].copy()
        else:
            y = np.ones(numbers.shape[1])
        features = np.array(list(coded.values()), np.int32).reshape(len(coded), len(y))
        return self.encoding.rows(numbers[self._number_places], features), y

    def _has_label(self, raw: Raw) -> Array:
        if not self._label or self._task is Task.ONE_CLASS:
            return ~raw.blank
        if self._label in self._numeric:
            return np.asarray(~np.isnan(raw.numbers[self._numeric.index(self._label)]))
        (empty,) = self._found.vocabularies[self._label].look_up([""], UNSEEN)
        return np.asarray(raw.codes[self._textual.index(self._label)] != empty)

    def _require_numbers(self, found: Survey) -> None:
        for name, census in found.censuses.items():
            remedy = f", or pass --categorical {name} or --ignore {name}"
            if name == self._label:
                remedy = LABEL_REMEDIES[self._task].format(name)
            is_date = census.is_date and name != self._label
            found.scanner.require_numbers(name, census, is_date, remedy)

    def _refuse_totals(self) -> None:
        """A spreadsheet's last row often sums the others, and would outweigh them all."""
        parts = self._found.parts
        backwards = (fetch() for fetch in reversed(parts))
        last = next((raw for raw in backwards if not raw.blank.all()), None)
        if last is None:
            return
        row = int(np.flatnonzero(~last.blank)[-1])
        if not self._has_label(last)[row]:  # so it is left out anyway
            return
        head, values = abs(parts[0]().numbers[:, :GUESS_ROWS]), last.numbers[:, row]
        stands_out = (head >= abs(values[:, None]) / 1.5).sum(axis=1) <= 1
        for place in np.flatnonzero(stands_out & ((head > 0).sum(axis=1) > MIN_SUMMED)):
            column = np.concatenate([fetch().numbers[place] for fetch in parts])
            if np.isclose(np.nansum(column / 2), values[place], rtol=1e-6, atol=0):
                cause = "is the sum of the cells above it; remove the row of totals"
                row = int(np.flatnonzero(~np.isnan(column))[-1])
                raise self._source.fault(row, self._numeric[place], f"{values[place]:.15g}", cause)

    def _add_up(self, weights: Array | None) -> Totals:
        n_filled = sum(np.count_nonzero(~fetch().blank) for fetch in self._found.parts)
        if not n_filled:
            raise PylinearError(f"{self._source.title} has no rows below its header")
        if weights is not None and len(weights) != n_filled:
            raise PylinearError(
                f"there are {len(weights)} row weights for {n_filled} rows; give one per row"
            )
        sums, shares, n_gaps = np.zeros((3, len(self._numeric)))
        is_used = [np.zeros(len(v.spellings), bool) for v in self._found.vocabularies.values()]
        kept_weights, start, n_before = [], 0, 0
        for fetch in self._found.parts:
            has_label = self._has_label(raw := fetch())
            self._require_classes(raw, start)
            stop = n_before + int(np.count_nonzero(~raw.blank))
            part = np.ones(stop - n_before) if weights is None else weights[n_before:stop]
            kept_weights.append(part := part[has_label[~raw.blank]])
            _, numbers, codes = _labelled(raw, has_label)
            totals = numbers @ (part := part / n_filled)  # shares, so that no sum overflows
            shares += part.sum()
            for place in np.flatnonzero(np.isnan(totals)):
                gaps = np.isnan(numbers[place])
                totals[place] = numbers[place, ~gaps] @ part[~gaps]
                shares[place] -= part[gaps].sum()
                n_gaps[place] += np.count_nonzero(gaps)
            sums += totals
            for used, column in zip(is_used, codes, strict=True):
                used[column] = True
            start, n_before = start + len(has_label), stop
        if not (n_rows := sum(map(len, kept_weights))):
            raise PylinearError(f"{self._source.title}: column {self._label} has no labels")
        self.weights = None if weights is None else np.concatenate(kept_weights)
        means = np.divide(sums, shares, out=np.zeros(len(sums)), where=sums != 0)
        return Totals(n_rows, int(n_filled) - n_rows, means, n_gaps, is_used)

    def _require_classes(self, raw: Raw, start: int) -> None:
        if self._task is Task.CLASSIFICATION and self._label in self._numeric:
            y = raw.numbers[self._numeric.index(self._label)]
            for row in np.flatnonzero((abs(y - np.rint(y)) > 0) | (abs(y) >= LARGEST_CLASS))[:1]:
                cause = (
                    "is not a whole number below 2^53, as a class is; for a regression use -s 11, "
                    f"or else pass --categorical {self._label}"
                )
                raise self._source.fault(start + int(row), self._label, f"{y[row]:.15g}", cause)

    def _number_columns(
        self, totals: Totals, left_out: dict[str, str]
    ) -> tuple[list[int], list[NumberColumn]]:
        places, columns = [], []
        for place, (name, census) in enumerate(self._found.censuses.items()):
            if name != self._label and totals.n_gaps[place] == totals.n_rows:
                left_out[name] = NO_VALUES
            elif name != self._label:
                mean, has_gaps = float(totals.means[place]), bool(totals.n_gaps[place])
                places.append(place)
                columns.append(NumberColumn(name, mean, has_gaps, census.is_date))
        return places, columns

    def _values(self, name: str, totals: Totals) -> list[str]:
        """In sorted order, less those that only rows without a label have."""
        vocabulary = self._found.vocabularies[name]
        order = np.array(vocabulary.in_order())
        order = order[totals.is_used[self._textual.index(name)][order]]
        self._codes[name] = np.full(len(vocabulary.spellings), UNSEEN, np.int32)
        self._codes[name][order] = np.arange(len(order))
        spell = tidy if name == self._label else key_of
        return [spell(vocabulary.spellings[code]) for code in order.tolist()]

    def _count_entries(self, totals: Totals) -> int:
        encoding = self.encoding
        if encoding.is_dense:
            return self.n_rows * encoding.n_features
        n_flags = int(totals.n_gaps[self._number_places].sum())
        return self.n_rows * (len(encoding.numbers) + len(encoding.texts)) + n_flags


def _columns(source: Source, roles: Roles, task: Task) -> tuple[str, list[Column], set[str]]:
    """The label's name, the columns to read, and the names of those whose kind is settled."""
    names = source.names
    label = names[source.require([roles.label], "--label names")[0]] if roles.label else ""
    source.require_distinct([name for name in names if name])
    ignored = {names[place] for place in source.require(roles.ignore, "--ignore names")}
    texts = {names[place] for place in source.require(roles.categorical, "--categorical names")}
    if label in ignored:
        raise PylinearError(f"column {label} is the label, so --ignore cannot name it")
    needs_number = {label} if task is not Task.CLASSIFICATION else set()
    if needs_number & texts:
        raise PylinearError(f"--categorical names {label}, but {task.value} has no text labels")
    texts |= source.categorical - {label}
    columns = [
        Column(name, Request(place, name in texts), Kind.TEXT if name in texts else Kind.NUMBER)
        for place, name in sorted(enumerate(names), key=lambda item: (fold(item[1]), item[1]))
        if name and name not in ignored
    ]
    if not {column.name for column in columns} - {label}:
        raise PylinearError(
            f"{source.title} has no column to learn from; cells are parted by , ; | or a tab"
        )
    return label, columns, texts | needs_number


def _labelled(raw: Raw, has_label: Array) -> Raw:
    return raw if has_label.all() else Raw(*(part[..., has_label] for part in raw))


def _warn_of_twins(classes: list[str]) -> None:
    """Labels are kept as they are, but `Good` beside `good` is seldom meant."""
    keys = [fold(name).rstrip(".") for name in classes]
    for key, count in Counter(keys).most_common(1):
        if count > 1 and len(key) > 1:
            twins = (repr(name) for name, other in zip(classes, keys, strict=True) if other == key)
            warn(f"the labels {' and '.join(twins)} are different classes; correct any typo")
