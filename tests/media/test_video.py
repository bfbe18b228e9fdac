import json
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from factories import EXAMPLES, render_street

import signtree

TIMES_S = [index / 10 for index in range(30)]


def write_test_video(
    path,
    times_s=TIMES_S,
    quarter_turns=0,
    has_audio=False,
    size=(320, 240),
    sample_aspect_ratio=None,
):
    """Write a no-entry sign in the first half and a give-way sign in the second."""
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(path, "w", options=options) as container:
        audio = container.add_stream("aac", rate=8000) if has_audio else None
        video = container.add_stream(
            "libx264", rate=10, options={"g": "5", "qp": "12", "preset": "fast"}
        )
        video.codec_context.width, video.codec_context.height = (
            size[::-1] if quarter_turns % 2 else size
        )
        video.time_base = video.codec_context.time_base = Fraction(1, 1000)
        if sample_aspect_ratio:
            video.codec_context.sample_aspect_ratio = sample_aspect_ratio
        if has_audio:
            # A time code becomes a data stream, as in an action camera's files.
            video.metadata["timecode"] = "01:00:00:00"
        for index, time in enumerate(times_s):
            name, left = ("no-entry", 30) if index < len(times_s) / 2 else ("give-way", 200)
            pixels = np.rot90(
                np.asarray(render_street([(name, left + index, 40, 44)], size)), quarter_turns
            )
            frame = av.VideoFrame.from_ndarray(pixels.copy(), format="rgb24")
            frame.pts = round(time * 1000)
            frame.time_base = Fraction(1, 1000)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 40_000), np.float32), "fltp", "mono")
            silence.sample_rate = 8000
            silence.pts = 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


def detect_track_spans(path, **options):
    records = [record for found in signtree.detect(path, **options) for record in found.signs]
    return [
        (record.label, round(record.first_time, 3), round(record.last_time, 3), record.sightings)
        for record in records
    ]


@pytest.mark.parametrize("name", ["a.mp4", "a.MOV", "a.mkv", "a.ts"])
def test_video_with_audio_and_data_streams_is_read_to_last_frame(tmp_path, name):
    path = write_test_video(tmp_path / name.lower(), has_audio=True).rename(tmp_path / name)
    assert detect_track_spans(path) == [("17", 0, 1.4, 15), ("13", 1.5, 2.9, 15)]


def test_variable_frame_rate_times_come_from_timestamps(tmp_path):
    times_s = [0, 0.03, 0.06, 0.09, 0.12, 0.5, 0.7, 0.75, 1.1, 1.3]
    assert detect_track_spans(write_test_video(tmp_path / "a.mp4", times_s)) == [
        ("17", 0, 0.12, 5),
        ("13", 0.5, 1.3, 5),
    ]


def test_fps_subsamples_frames(tmp_path):
    assert detect_track_spans(write_test_video(tmp_path / "a.mp4"), fps=5) == [
        ("17", 0, 1.4, 8),
        ("13", 1.6, 2.8, 7),
    ]


def set_clockwise_rotation(path):
    """Overwrite the track header's matrix, as a phone in portrait orientation writes it."""
    content = path.read_bytes()
    start = content.index(b"tkhd") + 44
    fixed_point_one = 1 << 16
    matrix = struct.pack(">9i", 0, fixed_point_one, 0, -fixed_point_one, 0, 0, 0, 0, 1 << 30)
    path.write_bytes(content[:start] + matrix + content[start + len(matrix) :])


def test_rotation_metadata_is_applied(tmp_path):
    set_clockwise_rotation(write_test_video(tmp_path / "a.mp4", quarter_turns=1))
    found = next(signtree.detect(tmp_path / "a.mp4", every_frame=True))
    assert (found.size, found.signs[0].label) == ((320, 240), "17")
    assert found.signs[0].box == pytest.approx((30, 40, 74, 84), abs=4)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_truncated_video_gives_records_and_error(command, tmp_path, name):
    content = write_test_video(tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    result = command("detect", tmp_path / name, "--format", "jsonl")
    assert (result.status, json.loads(result.out.splitlines()[0])["label"]) == (1, "17")
    assert "cut off" in result.err


def test_non_video_files_are_reported_and_playlist_is_not_followed(command, tmp_path):
    write_test_video(tmp_path / "real.mp4")
    directory = tmp_path / "bad"
    directory.mkdir()
    (directory / "empty.mp4").touch()
    (directory / "text.avi").write_text("text")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    result = command(
        "detect", directory, tmp_path / "list.mp4", tmp_path / "absent.mp4", "--format", "jsonl"
    )
    assert (result.status, result.out, result.err.count("error: ")) == (1, "", 4)


def test_annotated_video_is_faststart_h264_yuv420p_with_input_timestamps(tmp_path):
    times_s = [0, 0.03, 0.4, 0.5]
    detect_track_spans(
        write_test_video(tmp_path / "a.mkv", times_s),
        draw=tmp_path / "out",
        crops=tmp_path / "crops",
    )
    with av.open(tmp_path / "out/a.mp4") as container:
        codec = container.streams.video[0].codec_context
        frames = list(container.decode(video=0))
        assert (codec.name, codec.pix_fmt, codec.width) == ("h264", "yuv420p", 320)
    assert [frame.time for frame in frames] == pytest.approx(times_s)
    red, green, _ = frames[0].to_ndarray(format="rgb24").transpose(2, 0, 1).astype(int)
    assert np.sum(green - red > 120) > 100
    content = (tmp_path / "out/a.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_example_drive_gives_one_record_per_sign(tmp_path):
    labels = [span[0] for span in detect_track_spans(EXAMPLES / "drive.mp4", crops=tmp_path)]
    assert sorted(labels) == ["13", "17", "314", "38"]
    assert sorted(prediction.label for prediction in signtree.load().classify(tmp_path)) == sorted(
        labels
    )


@pytest.mark.parametrize(
    ("name", "quarter_turns", "expected_ratio"),
    [("a.mp4", 0, Fraction(4, 3)), ("a.mkv", 0, Fraction(4, 3)), ("a.mp4", 1, Fraction(3, 4))],
)
def test_annotated_anamorphic_video_keeps_display_shape(
    tmp_path, name, quarter_turns, expected_ratio
):
    path = write_test_video(
        tmp_path / name, TIMES_S[:4], quarter_turns, sample_aspect_ratio=Fraction(4, 3)
    )
    if quarter_turns:
        set_clockwise_rotation(path)
    detect_track_spans(path, draw=tmp_path / "out")
    with av.open(tmp_path / "out/a.mp4") as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.width, stream.codec_context.height) == (320, 240)
        assert stream.sample_aspect_ratio == expected_ratio
