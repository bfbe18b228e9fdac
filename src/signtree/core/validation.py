"""Validates the settings that callers construct directly."""

from typing import TypeVar

import msgspec

from signtree.core.errors import SigntreeError

S = TypeVar("S", bound=msgspec.Struct)


def validate_struct(settings: S) -> S:
    """Return `settings`, or raise `SigntreeError` if a field violates its declared constraints."""
    try:
        return msgspec.convert(msgspec.to_builtins(settings), type(settings))
    except msgspec.ValidationError as error:
        raise SigntreeError("settings", f"are not valid ({error})", "Correct that value") from error


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise SigntreeError("seed", f"is {seed}", "Give an integer from 0 to 2^63 - 1")
