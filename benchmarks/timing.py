"""Interleaved micro-benchmarks."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from statistics import median
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)

_COOLDOWN_S = 0.1
_MEASUREMENT_S = 0.15


def measure_seconds_per_call(
    functions: Mapping[Key, Callable[[], object]], rounds: int = 5
) -> dict[Key, float]:
    """Return each function's median time per call over `rounds` rounds.

    The functions alternate, so a change in the machine's load affects all of them equally.
    """
    durations_s = defaultdict(list)
    for _ in range(rounds):
        for key, function in functions.items():
            # Let the previous function's threads stop spinning, then warm up the caches.
            time.sleep(_COOLDOWN_S)
            function()
            call_count = 0
            start_s = time.perf_counter()
            while (elapsed_s := time.perf_counter() - start_s) < _MEASUREMENT_S:
                function()
                call_count += 1
            durations_s[key].append(elapsed_s / call_count)
    return {key: median(values) for key, values in durations_s.items()}
