"""Round-robin sharding of a job's inputs across the tasks of a job array."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from signtree.core.errors import SigntreeError

T = TypeVar("T")


@dataclass(frozen=True)
class Shard:
    """Selects every `count`-th item, starting at the zero-based `index`."""

    index: int = 0
    count: int = 1

    @staticmethod
    def parse(text: str | None) -> Shard:
        """Parse "I/N". Schedulers count from 0 or from 1, so 0/N is the same shard as N/N."""
        if text is None:
            return Shard()
        if match := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(text)):
            number, count = map(int, match.groups())
            if max(number, 1) <= count:
                return Shard((number - 1) % count, count)
        raise SigntreeError("shard", f"is {text!r}", "Write I/N with I up to N, as in 2/8")

    def select_items(self, items: Iterable[T]) -> Iterator[T]:
        return islice(items, self.index, None, self.count)

    def select_groups(self, items: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[T]:
        """Like `select_items`, but items with the same key go to the same shard."""
        if self.count == 1:
            yield from items
            return
        group_indices: dict[Hashable, int] = {}
        for item in items:
            group_index = group_indices.setdefault(key(item), len(group_indices))
            if group_index % self.count == self.index:
                yield item


NO_SHARDING = Shard()
