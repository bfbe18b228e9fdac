import itertools

import pytest

from signtree.core.parallel import threaded_map, threaded_map_with_concurrency


def test_threaded_map_keeps_order_and_bounds_prefetch():
    source = itertools.count()
    results = threaded_map(lambda number: -number, source, 2)
    assert list(itertools.islice(results, 50)) == [-number for number in range(50)]
    assert next(source) < 60


@pytest.mark.parametrize(("items", "expected"), [("", []), ("a", [False]), ("ab", [True, True])])
def test_concurrency_flag_is_set_only_for_multiple_items(items, expected):
    flags = threaded_map_with_concurrency(lambda _, is_concurrent: is_concurrent, items, 2)
    assert list(flags) == expected
