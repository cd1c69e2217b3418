"""A table as DuckDB streams it: batches of cells, column by column."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
lazy import duckdb
lazy import pyarrow

from pylinear import parallel
from pylinear.arrays import Array
from pylinear.errors import PylinearError
from pylinear.tables.cells import Cells, Form, Strings, Typed, tidy

MAX_COLUMNS = 25_000
MAX_BATCH_BYTES = 1 << 23
MIN_BATCH_ROWS = 512  # below this, the work in Python for each column outweighs its cells
BATCHES_IN_BUDGET = 64  # DuckDB and the threads hold about 20 times a batch
CELL_BYTES = 12
SECONDS_PER_DAY = 86_400
MAX_LISTED = 40  # names in a message
MAX_QUOTED = 40  # characters of a cell in a message
PANDAS_INDEX = "__index_level_"
NUMBER_TYPES = ("int", "float", "double", "decimal")  # parts of the names of DuckDB's types
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,  # which would keep a streamed file in memory
    "temp_directory": "",  # or it makes one in the working folder
    "pandas_analyze_sample": 1 << 62,  # a column of Python objects is typed by all of them
}


class Request(NamedTuple):
    """A column to read."""

    place: int
    as_text: bool  # even if the source holds numbers


class Batch(NamedTuple):
    start: int  # the number of its first row, from 0
    columns: list[Cells]
    blank: Array  # whether each row is no more than separators


class Source(ABC):
    """Named columns that can be read any number of times."""

    delimiter = ""
    has_header = True
    categorical: frozenset[str] = frozenset()  # columns that the source itself calls so

    def __init__(self, title: str, names: Sequence[str], budget: float) -> None:
        self.title, self.names = title, list(names)
        self._batch_bytes = int(min(budget / BATCHES_IN_BUDGET, MAX_BATCH_BYTES))
        if len(names) > MAX_COLUMNS:
            raise PylinearError(
                f"{title} has {len(names)} columns, and the limit is {MAX_COLUMNS}; "
                "write so wide a table in LIBSVM's format"
            )

    @abstractmethod
    def batches(self, requests: Sequence[Request]) -> Iterator[Batch]: ...

    @abstractmethod
    def position(self, row: int) -> str:
        """Where a user finds the row: its line, or its number."""

    def find(self, names: Sequence[str]) -> list[int | None]:
        """Each name's column. Case and the width of characters count only between two that fit."""
        exact = {name: place for place, name in enumerate(self.names)}
        counts = Counter(folded := [fold(name) for name in self.names])
        loose = {key: place for place, key in enumerate(folded) if counts[key] == 1}
        self.require_distinct([tidy(name) for name in names])
        return [exact.get(tidy(name), loose.get(fold(name))) for name in names]

    def require(self, names: Sequence[str], role: str) -> list[int]:
        places = self.find(names)
        for name, place in zip(names, places, strict=True):
            if place is None:
                raise PylinearError(
                    f"{self.title} has no column {name!r}, which {role}; "
                    f"its columns are {listed(self.names)}"
                )
        return [place for place in places if place is not None]

    def require_distinct(self, names: Sequence[str]) -> None:
        counts = Counter(self.names)
        for name in names:
            if counts[name] > 1:
                first, second, *_ = (i + 1 for i, other in enumerate(self.names) if other == name)
                raise PylinearError(
                    f"{self.header_position()}: columns {first} and {second} are both named "
                    f"{name!r}; rename one"
                )

    def header_position(self) -> str:
        return self.title

    def fault(self, row: int, name: str, cell: str, cause: str) -> PylinearError:
        shown = cell if len(cell) <= MAX_QUOTED else f"{cell[:MAX_QUOTED]}..."
        return PylinearError(
            f"{self.title}, {self.position(row)}, column {name}: {shown!r} {cause}"
        )

    def _stream(
        self, relation: duckdb.DuckDBPyRelation, forms: Sequence[Form], start: int = 0
    ) -> Iterator[Batch]:
        """The relation has strings where `forms` says TEXT, else doubles, and last 1 if blank."""
        n_rows = max(self._batch_bytes // (CELL_BYTES * len(forms)), MIN_BATCH_ROWS)
        for batch in relation.to_arrow_reader(n_rows):
            parallel.checkpoint()
            *arrays, last = batch.columns
            columns = [_cells(array, form) for array, form in zip(arrays, forms, strict=True)]
            yield Batch(start, columns, _values(last, np.bool).copy())
            start += len(batch)


class TypedSource(Source):
    """Parquet or a DataFrame, whose columns have types of their own."""

    def __init__(self, title: str, budget: float) -> None:
        try:
            with connect() as connection:
                relation = self._relation(connection)
                self._types = [str(kind.id) for kind in relation.types]
                names = self._names(connection, relation)
        except duckdb.Error as error:
            raise failure(title, error) from None
        super().__init__(
            title, ["" if n.startswith(PANDAS_INDEX) else tidy(n) for n in names], budget
        )

    @abstractmethod
    def _relation(self, connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation: ...

    @abstractmethod
    def _names(
        self, connection: duckdb.DuckDBPyConnection, relation: duckdb.DuckDBPyRelation
    ) -> list[str]:
        """As the source has them, since DuckDB renames a column that is repeated."""

    def position(self, row: int) -> str:
        return f"row {row + 1}"

    def batches(self, requests: Sequence[Request]) -> Iterator[Batch]:
        selected = [self._selection(request) for request in requests]
        columns = ", ".join(f"{sql} AS c{i}" for i, (sql, _) in enumerate(selected))
        try:
            with connect() as connection:
                relation = self._relation(connection).project(f"{columns}, 0::UTINYINT")
                yield from self._stream(relation, [form for _, form in selected])
        except stream_errors() as error:
            raise failure(self.title, error) from None

    def _selection(self, request: Request) -> tuple[str, Form]:
        column, kind = f"#{request.place + 1}", self._types[request.place]
        is_number = any(part in kind for part in NUMBER_TYPES) and kind != "interval"
        if kind in ("list", "array", "struct", "map", "union", "blob"):
            raise PylinearError(
                f"{self.title}, column {self.names[request.place]}: a {kind} is neither a number "
                "nor text; leave the column out with --ignore"
            )
        if is_number and request.as_text:
            return f"nullif({column}::VARCHAR, 'nan')", Form.TEXT
        if is_number:
            return f"coalesce({column}::DOUBLE, 'nan')", Form.PLAIN
        if kind.startswith(("date", "time", "interval")) and not request.as_text:
            return f"coalesce(epoch({column}) / {SECONDS_PER_DAY}, 'nan')", Form.DATE
        return f"{column}::VARCHAR", Form.TEXT


class Parquet(TypedSource):
    def __init__(self, title: str, pattern: str, budget: float) -> None:
        self._path = literal(pattern)
        super().__init__(title, budget)

    def _relation(self, connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
        return connection.sql(f"FROM read_parquet({self._path}, hive_partitioning = false)")

    def _names(
        self, connection: duckdb.DuckDBPyConnection, relation: duckdb.DuckDBPyRelation
    ) -> list[str]:
        query = f"SELECT name, coalesce(num_children, 0) FROM parquet_schema({self._path})"
        names, n_nested = [], 0
        for name, n_children in connection.sql(query).fetchall()[1:]:  # a tree, depth first
            if not n_nested:
                names.append(name)
            n_nested = max(n_nested - 1, 0) + n_children
        return names


class Frame(TypedSource):
    """A DataFrame of pandas or Polars, or an Arrow table."""

    def __init__(self, frame: Any, budget: float) -> None:
        self._frame = frame
        super().__init__("the table", budget)
        kinds = zip(self.names, getattr(frame, "dtypes", ()), strict=False)
        self.categorical = frozenset(n for n, k in kinds if str(k).lower().startswith("categor"))

    def _relation(self, connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
        return connection.register("frame", self._frame).sql("FROM frame")

    def _names(
        self, connection: duckdb.DuckDBPyConnection, relation: duckdb.DuckDBPyRelation
    ) -> list[str]:
        is_arrow = hasattr(type(self._frame), "column_names")
        return list(map(str, self._frame.column_names if is_arrow else self._frame.columns))


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config=SETTINGS | {"threads": parallel.thread_count()})


def stream_errors() -> tuple[type[Exception], ...]:
    """Arrow's C interface hands on only the text of DuckDB's, which pyarrow raises anew."""
    return duckdb.Error, pyarrow.ArrowException, OSError


def failure(title: str, error: Exception) -> PylinearError:
    cause = str(error).partition("\n")[0].rpartition("Error: ")[2]
    return PylinearError(f"can't read {title}: {cause}")


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def fold(name: str) -> str:
    return normalize("NFKC", tidy(name)).casefold()


def listed(names: Sequence[str]) -> str:
    shown = [name if name.isprintable() else repr(name) for name in names if name]
    more = f", ... ({len(shown)} in all)" if len(shown) > MAX_LISTED else ""
    return ", ".join(name[:MAX_QUOTED] for name in shown[:MAX_LISTED]) + more


def _cells(array: Any, form: Form) -> Cells:
    if form is not Form.TEXT:
        return Typed(_values(array, np.float64), form)
    # DuckDB gives a null no bytes, so it reads as an empty cell.
    return Strings(np.frombuffer(array.buffers()[2], np.uint8), _values(array, np.int32, 1))


def _values(array: Any, dtype: type[np.generic], n_more: int = 0) -> Array:
    """A view of an Arrow array's first buffer of data. Its `to_numpy` would import pandas."""
    return np.frombuffer(array.buffers()[1], dtype)[array.offset :][: len(array) + n_more]
