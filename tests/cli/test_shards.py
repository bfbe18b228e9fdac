import shutil
from dataclasses import replace

import pytest
from factories import SIGNS, render_street
from road import FIELD_OF_VIEW

import signtree
from signtree import SigntreeError


def run_jsonl(command, *arguments):
    result = command(*arguments, "--format", "jsonl")
    assert result.status == 0
    return result.out.splitlines()


@pytest.fixture
def photos(tmp_path):
    names = ["x/a.jpg", "x/a.png", "x/b.png", "x/deep/a.png", "y/A.png", "y/c.png"]
    for index, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        render_street([("give-way", 30 + 40 * index, 60, 50)]).save(tmp_path / name)
    return tmp_path / "x", tmp_path / "y"


@pytest.mark.parametrize("indices", [range(3), range(1, 4)])
def test_shards_from_0_or_1_partition_the_input(indices, photos, command):
    for job in (["classify", SIGNS], ["detect", *photos]):
        shards = [run_jsonl(command, *job, "--shard", f"{index}/3") for index in indices]
        assert all(shards)
        assert sorted(line for shard in shards for line in shard) == sorted(
            run_jsonl(command, *job)
        )


def test_label_files_of_shards_never_collide(photos, command, tmp_path):
    def write_labels(name, *shard):
        command("detect", *photos, "--format", "yolo", "--out", tmp_path / name, *shard)
        files = (tmp_path / name).rglob("*.txt")
        return {(file.relative_to(tmp_path / name), file.read_text()) for file in files}

    assert write_labels("1", "--shard", "1/2") | write_labels(
        "2", "--shard", "2/2"
    ) == write_labels("whole")


@pytest.mark.parametrize("shard", ["3/2", "1/0", "0/0", "-1/2", "1", "a/b", "1/2/3"])
def test_invalid_shard_is_usage_error(shard, command):
    result = command("classify", SIGNS, f"--shard={shard}")
    assert (result.status, "I/N" in result.err) == (2, True)


@pytest.fixture(scope="module")
def shard_directory(drive, tmp_path_factory):
    directory, camera = tmp_path_factory.mktemp("drives"), signtree.Camera(FIELD_OF_VIEW)
    for day in range(3):
        daily_drive = replace(
            drive,
            length_m=40,
            start_utc_s=drive.start_utc_s + 86_400 * day,
            seed=day,
            gps_drift_m=1,
        )
        daily_drive.write_video(directory / f"{day}.mp4")
    for name, shard in {"whole": None, "1": "1/2", "2": "2/2", "empty": "4/4"}.items():
        signtree.survey(directory, directory / f"{name}.db", camera=camera, shard=shard)
    return directory


def read_signs_with_frames(path):
    with signtree.Inventory(path) as inventory:
        return [(sign, inventory.picture(sign.id, "frame")) for sign in inventory]


def test_merged_shards_equal_unsharded_survey(shard_directory, command, tmp_path):
    shards, out = (
        [shard_directory / f"{name}.db" for name in ("2", "empty", "1")],
        tmp_path / "all.db",
    )
    assert [[sign.passes for sign, _ in read_signs_with_frames(shard)] for shard in shards] == [
        [1, 1],
        [],
        [2, 2],
    ]
    for extra_inputs in ([], [out]):
        assert command("merge", *shards, *extra_inputs, "--out", out).status == 0
        assert read_signs_with_frames(out) == read_signs_with_frames(shard_directory / "whole.db")


def test_merge_keeps_reviews_of_output_and_rejects_reviewed_input(shard_directory, tmp_path):
    reviewed = shutil.copy(shard_directory / "1.db", tmp_path)
    with signtree.Inventory(reviewed) as inventory:
        inventory.relabel(1, "DE:206")
    with pytest.raises(SigntreeError, match="has reviews"):
        signtree.merge([reviewed, shard_directory / "2.db"], tmp_path / "new.db")
    assert not (tmp_path / "new.db").exists()
    signtree.merge(shard_directory / "2.db", reviewed)
    first = read_signs_with_frames(reviewed)[0][0]
    assert (first.code, first.review, first.passes) == ("DE:206", "relabelled", 3)


def test_merge_rejects_two_surveys_of_one_video(shard_directory, tmp_path):
    other = signtree.survey(shard_directory / "2.mp4", tmp_path / "other.db", min_score=0.6).path
    before = read_signs_with_frames(other)
    with pytest.raises(SigntreeError, match="other settings"):
        signtree.merge([shard_directory / "1.db", shard_directory / "2.db"], other)
    assert read_signs_with_frames(other) == before


def test_merge_reports_unfinished_shard(shard_directory, tmp_path):
    def interrupt(progress):
        if progress.fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        signtree.survey(shard_directory / "0.mp4", tmp_path / "part.db", on_progress=interrupt)
    (failure,) = signtree.merge(tmp_path / "part.db", tmp_path / "all.db").failures
    assert "part.db: holds footage that was not surveyed to its end" in failure
