"""What a column holds, counted over all of its rows, and so what kind of column it is."""

from collections.abc import Collection
from enum import Enum, auto

import numpy as np

from pylinear.arrays import Array
from pylinear.tables.cells import Cells, Form, Strings, key_of

# An id has at least so many values, in more than this share of its cells that are not empty.
MIN_ID_VALUES, ID_SHARE = 10, 0.9
# With more values than this, "$5" or "1/2/2024" is a quantity in disguise, and not a category.
MAX_SPELLED_QUANTITIES = 20
SKETCH_SIZE = 1 << 14  # counts distinct cells exactly up to here, and to about 1% beyond

FORMS = list(Form)
GAPS = [Form.EMPTY, Form.GAP]
WHOLE = [Form.PLAIN, Form.PADDED]
AMBIGUOUS = [Form.POINT_OR_THOUSANDS, Form.COMMA_OR_THOUSANDS]
NUMBERS = [*WHOLE, Form.POINT, Form.COMMA, *AMBIGUOUS]
DISGUISED = [Form.OTHER_DATE, Form.AMOUNT]


class Kind(Enum):
    NUMBER = auto()  # or a date
    TEXT = auto()
    ID = auto()


class Census:
    """How many cells have each form, and the first of each."""

    def __init__(self) -> None:
        self.counts = np.zeros(len(Form), np.int64)
        self.firsts: dict[Form, tuple[int, str]] = {}  # a row and its cell

    @classmethod
    def of(cls, cells: Cells, forms: Array, start: int, repeats: Array | None = None) -> Census:
        census = cls()
        spelled = forms.tobytes()  # whose search for a byte is quicker than any count by NumPy
        for form in FORMS:
            if (row := spelled.find(form)) >= 0:
                has_form = forms == form.value
                count = np.count_nonzero(has_form) if repeats is None else repeats[has_form].sum()
                census.counts[form], census.firsts[form] = count, (start + row, cells.spelling(row))
        return census

    def add(self, later: Census) -> None:
        self.counts += later.counts
        self.firsts = later.firsts | self.firsts

    def count(self, forms: Collection[Form]) -> int:
        return int(self.counts[list(forms)].sum())

    def first(self, forms: Collection[Form]) -> tuple[int, str] | None:
        return min((self.firsts[form] for form in forms if form in self.firsts), default=None)

    @property
    def n_filled(self) -> int:
        return int(self.counts.sum()) - self.count(GAPS)

    @property
    def is_date(self) -> bool:
        return self.count([Form.DATE, Form.OTHER_DATE]) > self.count([*NUMBERS, Form.AMOUNT])

    def kind(self, n_distinct: float | None = None) -> Kind:
        """NUMBER if most cells are quantities: any other is then a fault, and not a category."""
        is_padded = self.count([Form.PADDED]) and self.count(NUMBERS) == self.count(WHOLE)
        n_quantities = self.count([Form.DATE] if is_padded else [Form.DATE, *NUMBERS])
        is_varied = n_distinct is None or n_distinct > MAX_SPELLED_QUANTITIES
        n_quantities += is_varied * self.count(DISGUISED)
        if 2 * n_quantities > self.n_filled or not self.n_filled:
            return Kind.NUMBER
        n_cells = int(self.counts.sum()) - self.count([Form.EMPTY])
        return Kind.ID if n_distinct and is_id(n_distinct, n_cells) else Kind.TEXT


def is_id(n_distinct: float, n_cells: int) -> bool:
    return n_distinct >= MIN_ID_VALUES and n_distinct > ID_SHARE * n_cells


class Vocabulary:
    """The values of a text column, numbered as they first appear."""

    def __init__(self, values: Collection[str] = ()) -> None:
        self.spellings = list(values)  # of each value: its key if that occurs, or else the first
        self._by_key = {key_of(value): code for code, value in enumerate(values)}
        self._by_spelling: dict[str, int] = {}  # saves making a key again in every batch

    def look_up(self, cells: list[str], missing: int) -> Array:
        return np.array([self._by_key.get(key_of(cell), missing) for cell in cells], np.int32)

    def enter(self, cells: list[str]) -> Array:
        known = self._by_spelling
        for cell in [cell for cell in cells if cell not in known]:
            key = key_of(cell)
            known[cell] = self._by_key.setdefault(cell if key == cell else key, len(self.spellings))
            if known[cell] == len(self.spellings):
                self.spellings.append(cell)
            elif key == cell:
                self.spellings[known[cell]] = cell
        return np.fromiter(map(known.__getitem__, cells), np.int32, len(cells))

    def in_order(self) -> list[int]:
        return [self._by_key[key] for key in sorted(self._by_key)]

    def census(self, repeats: Array) -> Census:
        cells = Strings.of(self.spellings)
        return Census.of(cells, cells.numbers().forms, 0, repeats)


class Sketch:
    """Counts distinct cells in constant memory, by the least hashes (Bar-Yossef et al., 2002)."""

    def __init__(self) -> None:
        self.n_cells = 0
        self._least = np.zeros(0, np.uint64)

    def add(self, hashes: Array) -> None:
        self.n_cells += len(hashes)
        if len(self._least) == SKETCH_SIZE:
            hashes = hashes[hashes < self._least[-1]]
        merged = np.sort(np.r_[self._least, hashes])
        is_new = np.ones(len(merged), bool)
        is_new[1:] = merged[1:] > merged[:-1]
        self._least = merged[is_new][:SKETCH_SIZE]

    @property
    def n_distinct(self) -> float:
        if len(self._least) < SKETCH_SIZE:
            return len(self._least)
        return (SKETCH_SIZE - 1) * 2.0**64 / float(self._least[-1])
