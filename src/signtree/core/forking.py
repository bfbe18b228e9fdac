"""Keeps a forked child from destroying objects whose native threads exist only in its parent."""

from __future__ import annotations

import os
from weakref import WeakSet


class ForkGuard:
    """A child that is forked while the guard exists never destroys `resources`.

    The destructor of an ONNX Runtime session or an FFmpeg codec waits for the object's threads,
    which in a child is forever. The child's garbage collector would also run it for an object that
    the parent no longer uses but has not yet collected.
    """

    def __init__(self, *resources: object) -> None:
        self._resources = resources
        _guards.add(self)


_guards: WeakSet[ForkGuard] = WeakSet()
_inherited_guards: list[ForkGuard] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited_guards.extend(_guards))
