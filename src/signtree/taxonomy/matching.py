"""The rule for when two `SignClass` descriptions denote the same class."""

from __future__ import annotations

from collections.abc import Iterable

from signtree.taxonomy.classes import SignClass


def is_same_class(first: SignClass, second: SignClass, *, shared_ids: bool = True) -> bool:
    """Compare by official code, ignoring case, if both classes have one; otherwise by id.

    Args:
        first: A class.
        second: Another class.
        shared_ids: Whether both ids come from one numbering. If not, equal ids count only
            together with equal names, because unrelated datasets all have a class `1`.
    """
    if first.code and second.code:
        return _normalize_code(first.code) == _normalize_code(second.code)
    if first.id != second.id:
        return False
    return shared_ids or (first.name == second.name and first.name != first.id)


def get_class_key(sign_class: SignClass) -> str:
    """Return the class's code, or its id if it has none.

    Inventories store this key, so it keeps the code's letter case and must not change.
    """
    return sign_class.code or sign_class.id


class ClassMatcher:
    """A list of classes, indexed to apply `is_same_class` in constant time.

    Every `find` method returns an index into `classes`, or None.
    """

    def __init__(self, classes: Iterable[SignClass] = ()) -> None:
        self.classes: list[SignClass] = []
        self._index_by_id: dict[str, int] = {}
        self._index_by_code: dict[str, int] = {}
        self._index_by_number: dict[str, int] = {}
        for sign_class in classes:
            self.add_class(sign_class)

    def add_class(self, sign_class: SignClass) -> int:
        """Add a class and return its index."""
        self.classes.append(sign_class)
        index = len(self.classes) - 1
        self.update_class(index, sign_class)
        return index

    def update_class(self, index: int, sign_class: SignClass) -> None:
        """Replace the class at `index` with a more complete description of the same class."""
        self.classes[index] = sign_class
        self._index_by_id.setdefault(sign_class.id, index)
        if sign_class.code:
            code = _normalize_code(sign_class.code)
            self._index_by_code.setdefault(code, index)
            self._index_by_number.setdefault(code.rpartition(":")[2], index)

    def find_index(self, sign_class: SignClass, *, shared_ids: bool = True) -> int | None:
        """Find the class for which `is_same_class` holds. An equal code outranks an equal id."""
        id_index = self.find_by_id(sign_class.id)
        if id_index is not None and not is_same_class(
            self.classes[id_index], sign_class, shared_ids=shared_ids
        ):
            id_index = None
        # Several classes may share a code, and then the id decides between them.
        if id_index is not None and self.classes[id_index].code:
            return id_index
        code_index = self.find_by_code(sign_class.code or "")
        return id_index if code_index is None else code_index

    def find_by_id(self, class_id: str) -> int | None:
        """Find the class with this id, whatever its code."""
        return self._index_by_id.get(class_id)

    def find_by_code(self, code: str) -> int | None:
        """Find the first class with this code, ignoring case."""
        return self._index_by_code.get(_normalize_code(code))

    def find_by_number(self, number: str) -> int | None:
        """Find the first class with this code after the country prefix: `206` for `DE:206`."""
        return self._index_by_number.get(_normalize_code(number))

    def has_id_conflict(self, sign_class: SignClass) -> bool:
        """Return whether the id of `sign_class` belongs to a class with another code."""
        index = self.find_by_id(sign_class.id)
        return index is not None and not is_same_class(self.classes[index], sign_class)


def _normalize_code(code: str) -> str:
    return code.casefold()
