"""What the user says of a table, and what is assumed. Start-up imports this, so it stays light."""

from collections.abc import Collection
from typing import NamedTuple

from pylinear.problems import SOLVERS, Task
from pylinear.settings import Settings


class Roles(NamedTuple):
    """Columns by name, and the decimal mark."""

    label: str  # "" for none
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    decimal: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.label, *self.ignore, *self.categorical) if name]


def with_table_defaults(settings: Settings, given: Collection[str]) -> Settings:
    """Standardised numbers and an intercept, unless the settings named in `given` differ."""
    if settings.solver not in SOLVERS:  # which validation reports
        return settings
    is_one_class = settings.problem.task is Task.ONE_CLASS
    if "scale" not in given:
        # A linear one-class model parts the rows from the origin, so they must not surround it.
        is_from_origin = is_one_class and not settings.mapping
        settings = settings._replace(scale="maxabs" if is_from_origin else "standard")
    if "bias" not in given and not is_one_class:
        is_free = settings.free_bias or settings.problem.allows_free_bias
        settings = settings._replace(bias=1.0, free_bias=is_free)
    return settings._replace(unset=settings.unset - {"scale", "bias"})
