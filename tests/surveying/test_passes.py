import numpy as np
import pytest
from msgspec import structs

from signtree.geometry.geodesy import enu_to_lon_lat, lon_lat_to_enu
from signtree.inventory.records import Observation, StoredObservation
from signtree.surveying.camera import Camera
from signtree.surveying.observations import build_pixel_track
from signtree.surveying.passes import FileScan, localize_recording
from signtree.surveying.recordings import MediaFile, Recording
from signtree.telemetry.clock import ClockCandidate
from signtree.telemetry.track import GpsTrack

SPEED_MPS = 10
FOCAL_LENGTH_PX = 700
# The camera drives east, and the sign stands on its right.
SIGN_EAST_NORTH_M = (50, -4)


def observe_sign(observation_id, start_s, end_s):
    times_s = np.arange(start_s, end_s, 0.1)
    scales = FOCAL_LENGTH_PX / (SIGN_EAST_NORTH_M[0] - SPEED_MPS * times_s)
    boxes = np.outer(scales, [3.65, -1.35, 4.35, -0.65]) + np.tile([480, 270], 2)
    trajectory = np.column_stack([times_s - start_s, boxes])
    observation = Observation(
        *("DE:205", True, 0.99, 0.9, "a.mp4", trajectory[-1, 0], tuple(boxes[-1]), (960, 540)),
        trajectory=trajectory.astype("<f8").tobytes(),
        appearance=np.ones(1, "<f4").tobytes(),
    )
    return FileScan([StoredObservation(observation_id, None, True, observation)], None)


@pytest.mark.parametrize("origin", [(10.0, 51.0), (179.9998, -17.0)], ids=["germany", "date line"])
@pytest.mark.parametrize("overlap_s", [0, 1, 2])
def test_overlapping_clips_give_one_group(origin, overlap_s):
    times_s = np.arange(-2.0, 8.0)
    lon_lat = enu_to_lon_lat(np.outer(times_s, [SPEED_MPS, 0]), np.array(origin))
    spans_s = [(0, 1.5 + overlap_s), (1.5, 4)]
    recording = Recording(
        name="a.mp4",
        kind="video",
        files=tuple(MediaFile("a.mp4", start, end - start, "") for start, end in spans_s),
        track=GpsTrack(1.7e9 + times_s, lon_lat, "log"),
        clock_candidates=(ClockCandidate(1.7e9, "GPS", is_exact=True),),
    )
    scans = [observe_sign(index, *span_s) for index, span_s in enumerate(spans_s)]
    (group,) = localize_recording(recording, scans, Camera()).groups
    position = group.localization.position
    offset_m = lon_lat_to_enu(np.array([position.longitude, position.latitude]), np.array(origin))
    assert offset_m == pytest.approx(SIGN_EAST_NORTH_M, abs=1)


@pytest.mark.parametrize(
    ("first_box", "expected_first_time_s"), [((900, 200, 940, 240), 1), ((520, 250, 530, 260), 0)]
)
def test_box_of_passed_sign_is_removed_but_one_before_an_occlusion_is_kept(
    first_box, expected_first_time_s
):
    observation = observe_sign(0, 0, 3).observations[0].observation
    trajectory = np.vstack([[0, *first_box], observation.decode_trajectory()[10:]])
    observation = structs.replace(observation, trajectory=trajectory.astype("<f8").tobytes())
    track = build_pixel_track(observation, offset_s=0, time_scale=1)
    assert track.times_s[[0, -1]] == pytest.approx([expected_first_time_s, 2.9])
