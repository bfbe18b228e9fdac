import functools
import hashlib
import threading
import zipfile
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import signtree
from signtree import SigntreeError
from signtree.datasets import download


@pytest.fixture
def serve_archive(tmp_path, monkeypatch):
    """Serve one archive on loopback, as the data set `toy`."""
    served_directory = tmp_path / "served"
    served_directory.mkdir()
    handler = functools.partial(SimpleHTTPRequestHandler, directory=served_directory)
    server = HTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def serve(members, checksum=None, name="set.zip"):
        with zipfile.ZipFile(served_directory / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for member, content in members.items():
                archive.writestr(member, content)
        checksum = (
            checksum or hashlib.sha256((served_directory / "set.zip").read_bytes()).hexdigest()
        )
        archives = (download.Archive(name, "Set/Train", f"sha256:{checksum}"),)
        base_url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setitem(download.SOURCES, "toy", download.DownloadSource(base_url, archives))
        return base_url

    yield serve
    server.shutdown()
    server.server_close()


def test_download_extracts_reports_progress_and_keeps_existing_files(serve_archive, tmp_path):
    serve_archive({"Set/Train/a.txt": "fresh"})
    events = []
    file = signtree.download("toy", tmp_path / "out", on_progress=events.append) / "Set/Train/a.txt"
    assert (file.read_text(), events[-1].fraction) == ("fresh", 1)
    file.write_text("edited")
    signtree.download("toy", tmp_path / "out")
    assert file.read_text() == "edited"


@pytest.mark.parametrize(
    ("members", "options", "problem"),
    [
        ({"Set/Train/a": "x"}, {"checksum": "0" * 64}, "checksum"),
        ({"Set/Train/a": "x"}, {"name": "absent.zip"}, "404"),
        ({"Set/Train/a": "x", "../../escape": "x"}, {}, "lead out"),
        ({"Set/Train/a": "x" * 20_000}, {}, "unpacks to more"),
    ],
)
def test_invalid_archive_leaves_no_files(
    serve_archive, tmp_path, monkeypatch, members, options, problem
):
    monkeypatch.setattr(download, "MAX_BYTES", 10_000)
    serve_archive(members, **options)
    with pytest.raises(SigntreeError, match=problem):
        signtree.download("toy", tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == []


def test_download_command_uses_mirror(serve_archive, tmp_path, command):
    result = command("download", "gtsrb", "--out", tmp_path / "out", "--mirror", serve_archive({}))
    assert result.status == 1
    assert "GTSRB_Final_Training_Images.zip: could not be fetched" in result.err
