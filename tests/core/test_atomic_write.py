import pytest

from signtree import SigntreeError
from signtree.core.atomic import atomic_write


def test_failed_write_keeps_old_file_and_removes_temporary_file(tmp_path):
    def write_until_disk_is_full():
        with atomic_write(tmp_path / "model") as temporary_path:
            temporary_path.write_text("partial")
            raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("old")
    with pytest.raises(SigntreeError, match="No space"):
        write_until_disk_is_full()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
