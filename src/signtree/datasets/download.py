"""Downloads, verifies and extracts public datasets."""

from __future__ import annotations

import hashlib
import http.client
import logging
import tempfile
import urllib.request
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from signtree.core.errors import SigntreeError
from signtree.core.progress import Progress, ProgressCallback

logger = logging.getLogger(__name__)

MAX_BYTES = 2_000_000_000
MAX_MEMBERS = 200_000
_TIMEOUT_S = 60
_BLOCK_BYTES = 1 << 18
_DOWNLOAD_ERRORS = (OSError, ValueError, http.client.HTTPException, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Archive:
    """A ZIP file, the file or directory to extract from it, and its `algorithm:hex` checksum."""

    name: str
    member: str
    checksum: str


@dataclass(frozen=True)
class DownloadSource:
    """The archives of one dataset, and the URL of the directory that holds them."""

    base_url: str
    archives: tuple[Archive, ...]


SOURCES = {
    "gtsrb": DownloadSource(
        "https://sid.erda.dk/public/archives/daaeac0d7ce1152aea9b61d9f1e19370/",
        (
            Archive(
                "GTSRB_Final_Training_Images.zip",
                "GTSRB/Final_Training",
                "sha256:d32ac4b5fa9a1cbd1994768413902e8193599d9434cf0a8eb9cfd00a6d3a290c",
            ),
            Archive(
                "GTSRB_Final_Test_Images.zip",
                "GTSRB/Final_Test",
                "md5:c7e4e6327067d32654124b0fe9e82185",
            ),
            Archive(
                "GTSRB_Final_Test_GT.zip",
                "GT-final_test.csv",
                "md5:fe31e9c9270bbcd7b84b7f21a9d9d9e5",
            ),
        ),
    )
}


def download_dataset(
    source: DownloadSource, mirror: str | None, directory: Path, on_progress: ProgressCallback
) -> None:
    """Extract each archive into `directory` atomically. Members that exist are not replaced."""
    for archive in source.archives:
        if (directory / archive.member).exists():
            logger.warning("%s already exists, and is kept", directory / archive.member)
        else:
            _download_archive(mirror or source.base_url, archive, directory, on_progress)


def _download_archive(
    base_url: str, archive: Archive, directory: Path, on_progress: ProgressCallback
) -> None:
    url = f"{base_url.rstrip('/')}/{archive.name}"
    if not url.startswith(("https://", "http://")):
        raise SigntreeError("mirror", f"is {base_url!r}, not a URL", "Start it with https://")
    output_path = directory / archive.member
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=directory) as temporary_directory:
            zip_path = Path(temporary_directory, archive.name)
            extraction_directory = Path(temporary_directory, "extracted")
            _fetch_and_verify(url, archive, zip_path, on_progress)
            _extract_archive(url, zip_path, extraction_directory)
            output_path.parent.mkdir(exist_ok=True)
            (extraction_directory / archive.member).rename(output_path)
    except _DOWNLOAD_ERRORS as error:
        raise SigntreeError(
            url,
            f"could not be fetched into {directory} ({error})",
            "Check the connection and the directory, then run the command again",
        ) from error


def _fetch_and_verify(
    url: str, archive: Archive, zip_path: Path, on_progress: ProgressCallback
) -> None:
    algorithm, _, expected_digest = archive.checksum.partition(":")
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with urllib.request.urlopen(url, timeout=_TIMEOUT_S) as response, open(zip_path, "wb") as file:
        total_bytes = int(response.headers.get("Content-Length", 0))
        while block := response.read(_BLOCK_BYTES):
            if max(total_bytes, file.tell()) > MAX_BYTES:
                raise SigntreeError(url, f"is over {MAX_BYTES:,} bytes", "Check the URL")
            file.write(block)
            digest.update(block)
            on_progress(Progress(archive.name, file.tell() / total_bytes if total_bytes else 0))
    if digest.hexdigest() != expected_digest:
        raise SigntreeError(url, f"fails its {algorithm} checksum", "Run the command again")


def _extract_archive(url: str, zip_path: Path, directory: Path) -> None:
    with zipfile.ZipFile(zip_path) as archive:
        members = archive.infolist()
        if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > MAX_BYTES:
            problem = f"unpacks to more than {MAX_MEMBERS:,} files or {MAX_BYTES:,} bytes"
            raise SigntreeError(url, problem, "Check the URL")
        # A Windows path recognizes both separators, and drive letters.
        paths = [PureWindowsPath(member.filename) for member in members]
        if any(path.anchor or ".." in path.parts for path in paths):
            raise SigntreeError(url, "holds paths that lead out of its directory", "Check the URL")
        archive.extractall(directory)
