"""Shards in this process: one in memory, or many that take turns there."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from pylinear import parallel
from pylinear.backends.base import Partitioned, add
lazy from pylinear.backends.store import Store


class Local[Piece](Partitioned[Piece]):
    """Each piece is a function that fetches it. Without a store there is one, held in memory."""

    def __init__(self, pieces: list[Callable[[], Piece]], store: Store | None) -> None:
        self.pieces, self.store = pieces, store

    @classmethod
    def of(cls, piece: Piece) -> Local[Piece]:
        return cls([lambda: piece], None)

    @property
    def whole(self) -> Piece | None:
        return None if self.store else self.pieces[0]()

    def sum[Total](self, function: Callable[..., Total], *arguments: Any) -> Total:
        if not self.store:
            return self._call(function, arguments, 0)
        return reduce(add, self._stream(partial(self._call, function, arguments)))

    def keep[Kept, Total](
        self, function: Callable[..., tuple[Kept, Total]], *arguments: Any
    ) -> tuple[Local[Kept], Total]:
        if not self.store:
            kept, total = self._call(function, arguments, 0)
            return Local.of(kept), total
        shelf = self.store.shelf()

        def call(shard: int) -> tuple[list[Callable[[], Kept]], Total]:
            kept, total = self._call(function, arguments, shard)
            return [shelf.put(kept)], total

        pieces, total = reduce(add, self._stream(call))
        return Local(pieces, self.store), total

    def derive[Kept](self, function: Callable[..., Kept], *arguments: Any) -> Local[Kept]:
        if not self.store:
            return Local.of(self._call(function, arguments, 0))
        shards = range(len(self.pieces))
        return Local([partial(self._call, function, arguments, i) for i in shards], self.store)

    def cached(self) -> Local[Piece]:
        if not self.store:
            return self
        return Local([self.store.remembering(piece) for piece in self.pieces], self.store)

    def on_disk(self) -> Local[Piece]:
        """The same pieces, each made once and then read back at each use."""
        assert self.store
        shelf = self.store.shelf()
        written = self._stream(lambda shard: shelf.write(self.pieces[shard]()))
        return Local(list(written), self.store)

    def regroup(self, function: Callable[..., Any], *arguments: Any) -> Partitioned[Any]:
        regrouped: Partitioned[Any] = function(self, *arguments)
        return regrouped

    def _call[Total](
        self, function: Callable[..., Total], arguments: tuple[Any, ...], shard: int
    ) -> Total:
        given = (each.pieces[shard]() if isinstance(each, Local) else each for each in arguments)
        return function(self.pieces[shard](), *given)

    def _stream[Total](self, call: Callable[[int], Total]) -> Iterator[Total]:
        return parallel.stream(call, range(len(self.pieces)), ahead=1)
