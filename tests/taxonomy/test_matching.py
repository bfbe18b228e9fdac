import numpy as np
import pytest

from signtree import SignClass
from signtree.taxonomy.matching import ClassMatcher, get_class_key, is_same_class

STOP = SignClass("14", "Stop", "DE:206")


@pytest.mark.parametrize(
    ("other", "expected_with_shared_ids", "expected_without"),
    [
        (SignClass("21", "Halt", "de:206"), True, True),
        (SignClass("14", "Stop", "DE:205"), False, False),
        (SignClass("14", "14"), True, False),
        (SignClass("14", "Stop"), True, True),
        (SignClass("15", "Stop"), False, False),
    ],
)
def test_is_same_class_compares_codes_before_ids(other, expected_with_shared_ids, expected_without):
    for pair in ((STOP, other), (other, STOP)):
        assert is_same_class(*pair) == expected_with_shared_ids
        assert is_same_class(*pair, shared_ids=False) == expected_without


def test_unnamed_classes_of_unrelated_data_sets_differ():
    assert not is_same_class(SignClass("1", "1"), SignClass("1", "1"), shared_ids=False)


def test_class_key_keeps_letter_case_of_code():
    assert [get_class_key(STOP), get_class_key(SignClass("a", "A"))] == ["DE:206", "a"]


def test_matcher_prefers_code_then_id():
    matcher = ClassMatcher([SignClass("1", "1"), STOP, SignClass("2", "Old stop", "DE:206")])
    assert matcher.find_index(SignClass("1", "1", "DE:206")) == 1
    assert matcher.find_index(SignClass("2", "2", "DE:206")) == 2
    assert matcher.find_index(SignClass("1", "1", "DE:205")) == 0
    assert matcher.find_by_number("206") == 1


@pytest.mark.parametrize("shared_ids", [True, False])
def test_matcher_agrees_with_is_same_class(shared_ids):
    rng = np.random.default_rng(0)

    def sample_class(class_id):
        name = [class_id, "name"][rng.integers(2)]
        return SignClass(class_id, name, [None, "X:a", "x:A", "X:b", "X:c"][rng.integers(5)])

    for _ in range(300):
        classes = [sample_class(class_id) for class_id in "012"]
        query = sample_class(str(rng.integers(4)))
        matches = [is_same_class(query, entry, shared_ids=shared_ids) for entry in classes]
        index = ClassMatcher(classes).find_index(query, shared_ids=shared_ids)
        assert not any(matches) if index is None else matches[index]
