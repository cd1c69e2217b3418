"""What may be asked of values that are spread over shards."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pylinear import progress


class OneEach(NamedTuple):
    """An argument that differs from one worker to the next."""

    values: Sequence[Any]


class Partitioned[Piece](ABC):
    """One immutable piece per shard.

    Each method calls `function(piece, *arguments)` where the piece lives. An argument that is
    itself partitioned arrives as the same shard's piece. Functions must be pure, since a piece may
    be made again after it was dropped or lost, and importable, since they may be sent to a worker.
    """

    @abstractmethod
    def sum[Total](self, function: Callable[..., Total], *arguments: Any) -> Total:
        """The shards' results, added in order with `add`."""

    @abstractmethod
    def keep[Kept, Total](
        self, function: Callable[..., tuple[Kept, Total]], *arguments: Any
    ) -> tuple[Partitioned[Kept], Total]:
        """The first of each shard's two results stays there, and the second is summed."""

    @abstractmethod
    def derive[Kept](self, function: Callable[..., Kept], *arguments: Any) -> Partitioned[Kept]:
        """Each shard's result; where shards take turns in memory, recomputed at each use."""

    @abstractmethod
    def cached(self) -> Partitioned[Piece]:
        """The same pieces, of which as many as there is room for are fetched only once."""

    @abstractmethod
    def regroup(self, function: Callable[..., Any], *arguments: Any) -> Partitioned[Any]:
        """`function(share, *arguments)` on each process's own `Local` share of the shards."""

    def each[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Tasks that need no piece, shared among the processes that hold the shards."""
        return progress.each(function, items)

    @property
    def whole(self) -> Piece | None:
        """The only piece, if there is just one and it is in this process's memory."""
        return None


def add(first: Any, second: Any) -> Any:
    """Numbers and arrays add, lists join, and plain tuples add item by item."""
    if type(first) is tuple:
        return tuple(map(add, first, second, strict=False))
    return None if first is None else first + second
