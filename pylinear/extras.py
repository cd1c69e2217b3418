"""Optional dependencies."""

from importlib.util import find_spec

from pylinear.errors import PylinearError

MODULES = {
    "plot": ["matplotlib"],
    "dask": ["distributed"],
    "sklearn": ["sklearn"],
    "tables": ["duckdb", "pyarrow"],
}


def missing(extra: str) -> list[str]:
    return [module for module in MODULES[extra] if find_spec(module) is None]


def require(extra: str, feature: str, error: type[Exception] = PylinearError) -> None:
    if modules := missing(extra):
        raise error(
            f"{feature} needs {modules[0]}; install pylinear with its `{extra}` extra, "
            f"as in `pip install '.[{extra}]'` in a clone"
        )
