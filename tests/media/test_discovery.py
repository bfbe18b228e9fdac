import os

from signtree.media.discovery import find_files


def test_find_files_is_recursive_naturally_ordered_and_survives_symlink_cycle(tmp_path):
    (tmp_path / "inner").mkdir()
    for name in ("10.png", "2.JPG", "._2.JPG", "notes.txt", "inner/a.ppm"):
        (tmp_path / name).touch()
    (tmp_path / "inner" / "cycle").symlink_to(tmp_path)
    relative_paths = [os.path.relpath(path, tmp_path) for path in find_files(tmp_path)]
    assert relative_paths == ["2.JPG", "10.png", os.path.join("inner", "a.ppm")]
