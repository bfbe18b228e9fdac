"""The connection to an inventory's SQLite file."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from signtree.core.atomic import check_writable
from signtree.core.errors import SigntreeError
from signtree.core.paths import PathLike
from signtree.inventory.migrations import INVENTORY_VERSION, upgrade_schema

_APPLICATION_ID = int.from_bytes(b"sgnt", "big")
_LOCK_TIMEOUT_S = 120
_REMEDY = "Give a file that `signtree survey` wrote, or a new name to survey into"


def is_database(path: Path) -> bool:
    """Return whether `path` is a file with SQLite's header."""
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


class Database:
    """One connection, shared by threads under a lock. Other processes may use the file too.

    Args:
        path: The inventory file. An earlier format is migrated in place, in one transaction.
        mode: "create" also accepts a path that does not exist. "read" never changes the file:
            it migrates a temporary copy, as every mode does for a write-protected file.

    Raises:
        SigntreeError: If the file is no inventory, is damaged, or has a newer format.
    """

    def __init__(self, path: PathLike, mode: Literal["read", "write", "create"] = "write") -> None:
        self.path = Path(path)
        self._lock = threading.RLock()
        if mode == "create" and not os.path.lexists(path):
            check_writable(self.path, overwrite=True)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
        # An empty file is an inventory that this or another process is about to initialize.
        is_empty = self.path.is_file() and not self.path.stat().st_size
        if not is_empty and not is_database(self.path):
            raise SigntreeError(path, "is no inventory", _REMEDY)
        with self._translate_errors():
            self._connection = _open_connection(self.path)
        try:
            self._prepare_schema(is_writable=mode != "read" and os.access(path, os.W_OK))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """Yield the connection, and turn SQLite's errors into `SigntreeError`."""
        with self._translate_errors(), self._lock:
            yield self._connection

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """Yield the connection inside one transaction: a kill leaves all of it or none."""
        with self.read() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def _prepare_schema(self, is_writable: bool) -> None:
        is_outdated = self._read_version() < INVENTORY_VERSION
        if is_outdated and not is_writable:
            with self.read() as original, closing(original):
                self._connection = _open_connection("")
                original.backup(self._connection)
        if is_outdated:
            with self.write() as connection:
                # Another process may have upgraded the file while this one waited for the lock.
                upgrade_schema(connection, self._read_version())
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        with self.read() as connection:
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute(f"PRAGMA query_only = {int(not is_writable)}")

    def _read_version(self) -> int:
        """Return the format version, or 0 for a database without content."""
        query = """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
            FROM pragma_application_id, pragma_user_version"""
        with self.read() as connection:
            application_id, version, object_count = connection.execute(query).fetchone()
        if application_id != _APPLICATION_ID and (application_id or version or object_count):
            raise SigntreeError(self.path, "is another program's database", _REMEDY)
        if version > INVENTORY_VERSION:
            problem = f"has format version {version}, newer than this signtree reads"
            raise SigntreeError(self.path, f"{problem} ({INVENTORY_VERSION})", "Upgrade signtree")
        return int(version)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, msgspec.MsgspecError) as error:
            raise SigntreeError(
                self.path,
                f"cannot be used ({error})",
                "Check its permissions and the free space, or restore a copy",
            ) from error


def _open_connection(path: PathLike) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, _LOCK_TIMEOUT_S, isolation_level=None, check_same_thread=False
    )
    connection.execute("PRAGMA trusted_schema = OFF")
    # Frames can show people, so deleted images must not stay readable in free pages.
    connection.execute("PRAGMA secure_delete = ON")
    return connection
