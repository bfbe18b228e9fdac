"""Cameras' conventions for the names of files and directories."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

PROXY_SUFFIXES = (".lrv", ".lrf", ".glv")
_CHANNEL_WORDS = {
    "front": "front",
    "gpfr": "front",
    "rear": "rear",
    "back": "rear",
    "gpbk": "rear",
    "cabin": "interior",
    "interior": "interior",
    "inside": "interior",
    "left": "left",
    "right": "right",
}
_CHANNEL_LETTERS = {"f": "front", "r": "rear", "b": "rear", "i": "interior"}
# After a number: an optional recording mode, the channel, and an optional quality.
# As in 0001_R, 120000_001F, 120000_NR (BlackVue) and 001_FH (Nextbase).
_CHANNEL_SUFFIX = re.compile(r"(?<=\d)[-_]?[nepm]?(?P<channel>[frbi])(?P<quality>[hls]?)$")
_MOUNT_YAWS_DEG = {"front": 0.0, "rear": 180.0, "interior": 180.0}
_DERIVATIVE_WORDS = re.compile(
    r"(?<![a-z])(?:thumb(?:nail)?s?|thmbnl|thm|tn|previews?|prox(?:y|ies)|lrv|small|sub)(?![a-z])"
)
# Directories that divide one camera's files: by the DCF numbering, or by the recording mode.
_PARTITION_DIRECTORY = re.compile(r"\d{3}\w{5}|ro|normal|events?|evt|emergency|protected|locked")
# GOPR0001 continues in GP010001. GH010001 and GX010001 continue in GH020001 and GX020001.
_GOPRO_NAME = re.compile(
    r"(?:.*[\W_])?g(?:opr|(?P<codec>[phxls])(?P<chapter>\d\d))(?P<number>\d{4})"
)


class Chapter(NamedTuple):
    """A GoPro file's video number, and its 0-based position within that video."""

    number: str
    position: int


def parse_chapter(path: str) -> Chapter | None:
    if not (match := _GOPRO_NAME.fullmatch(_get_stem(path))):
        return None
    chapter = int(match["chapter"] or 0)
    return Chapter(match["number"], chapter if match["codec"] in (None, "p") else chapter - 1)


def parse_channel(path: str) -> str | None:
    """Return which camera of a multi-camera system a file's name or directory denotes."""
    stem = _get_stem(path)
    if match := _CHANNEL_SUFFIX.search(stem):
        # A lone letter after a short number is more often a user's own numbering, as in 2b.
        is_dashcam_name = sum(map(str.isdigit, stem)) >= 4 or match["channel"] in "fr"
        if is_dashcam_name:
            return _CHANNEL_LETTERS[match["channel"]]
    # In a phrase such as "way back home", the word is not a channel.
    words = re.findall(r"[a-z]+", stem)
    candidates = [*(words[-1:] + words[:1] if " " not in stem else []), _get_directory_name(path)]
    return next((_CHANNEL_WORDS[word] for word in candidates if word in _CHANNEL_WORDS), None)


def get_mount_yaw(channel: str | None) -> float | None:
    return _MOUNT_YAWS_DEG.get(channel or "")


def get_camera_directory(path: str) -> str:
    """Return the directory of `path`, or its parent if it holds only part of a camera's files."""
    directory = os.path.dirname(os.path.abspath(path))
    is_partition = _PARTITION_DIRECTORY.fullmatch(_get_directory_name(path))
    return os.path.dirname(directory) if is_partition else directory


def are_adjacent(path: str, other_path: str) -> bool:
    """Return whether two files are in one directory, or in sibling or directly nested ones."""
    directories, other_directories = (
        {directory, os.path.dirname(directory)}
        for directory in map(get_camera_directory, (path, other_path))
    )
    return not directories.isdisjoint(other_directories)


def get_name_pattern(path: str) -> str:
    """Return the stem without its digits, which consecutive files of one camera share."""
    return re.sub(r"\d+", "", _get_stem(path))


def get_capture_name(path: str) -> str:
    """Return the part of the stem that a file shares with its proxies and its other channels."""
    stem = _get_stem(path)
    if chapter := parse_chapter(path):
        return f"gopro{chapter.number}-{chapter.position}"
    words = re.findall(r"[^\W_]+", _DERIVATIVE_WORDS.sub("", _CHANNEL_SUFFIX.sub("", stem)))
    return "-".join(word for word in words if word not in _CHANNEL_WORDS)


def has_derivative_name(path: str) -> bool:
    """Return whether the name or the directory marks a proxy video or a thumbnail."""
    stem = _get_stem(path)
    channel = _CHANNEL_SUFFIX.search(stem)
    return bool(
        path.lower().endswith(PROXY_SUFFIXES)
        or _DERIVATIVE_WORDS.search(stem)
        or _DERIVATIVE_WORDS.fullmatch(_get_directory_name(path).strip("_"))
        or (channel and channel["quality"] in ("l", "s"))
    )


def _get_stem(path: str) -> str:
    return Path(path).stem.lower()


def _get_directory_name(path: str) -> str:
    return os.path.basename(os.path.dirname(os.path.abspath(path))).lower()
