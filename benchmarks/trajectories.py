"""Estimate KITTI's trajectories from degraded copies of its RTK tracks, and compare with those."""

from __future__ import annotations

import argparse
import time
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from common import Table, print_markdown_table
from simulator.receiver import step_gauss_markov

from signtree.geometry.geodesy import compute_bearing, enu_to_lon_lat, lon_lat_to_enu, wrap_degrees
from signtree.media.frames import Frame
from signtree.surveying.motion import (
    ImageMotion,
    MotionEstimator,
    concatenate_motion,
    estimate_trajectory,
    make_motion_thumbnail,
)
from signtree.telemetry.clock import ClockCandidate
from signtree.telemetry.logs import read_log
from signtree.telemetry.track import GpsTrack

_FRAME_RATE_HZ = 10
_BIAS_M = 2.0
_NOISE_M = 0.4
_EXCERPT_S = 30


def track_video(path: Path) -> ImageMotion:
    estimator = MotionEstimator()
    cpu_s = 0.0
    with av.open(path) as container:
        for index, frame in enumerate(container.decode(video=0)):
            pixels = frame.to_ndarray(format="rgb24")
            start_s = time.thread_time()
            estimator.update(make_motion_thumbnail(Frame(pixels)), index / _FRAME_RATE_HZ)
            cpu_s += time.thread_time() - start_s
    print(f"{path.name}: {1000 * cpu_s / (index + 1):.2f} ms of CPU per frame\n")
    return estimator.finish()


def degrade_track(track: GpsTrack, seed: int) -> GpsTrack:
    """Return one fix per second, with noise and a bias that changes over a minute."""
    rng = np.random.default_rng(seed)
    lon_lat = track.lon_lat[::_FRAME_RATE_HZ]
    biases = [rng.normal(size=2)]
    while len(biases) < len(lon_lat):
        biases.append(step_gauss_markov(rng, biases[-1], 1 / 60))
    errors_m = (_BIAS_M * np.array(biases) + _NOISE_M * rng.normal(size=lon_lat.shape)) / np.sqrt(2)
    return GpsTrack(track.timestamps_s[::_FRAME_RATE_HZ], enu_to_lon_lat(errors_m, lon_lat), "")


def measure_poses(name: str, reference: GpsTrack, motion: ImageMotion) -> Table:
    """The reference heading is the RTK course, since KITTI's receiver is above the rear axle."""
    start_utc_s = reference.timestamps_s[0]
    times_s = reference.timestamps_s[1:-1] - start_utc_s
    chords_m = lon_lat_to_enu(reference.lon_lat[2:], reference.lon_lat[:-2])
    is_moving = np.linalg.norm(chords_m, axis=1) > 0.4
    degraded = degrade_track(reference, 0)
    rows = []
    for description, track, flow, clock_error_s in [
        ("RTK", reference, motion, 0),
        ("degraded, no images", degraded, None, 0),
        ("degraded", degraded, motion, 0),
        ("degraded, clock 37 s off", degraded, motion, 37),
    ]:
        candidates = [ClockCandidate(start_utc_s + clock_error_s, "", is_exact=False)]
        estimate = estimate_trajectory(track, candidates, times_s[-1], motion=flow)
        poses = estimate.trajectory.get_poses(times_s)
        errors_m = np.linalg.norm(lon_lat_to_enu(poses.lon_lat, reference.lon_lat[1:-1]), axis=1)
        errors_deg = np.abs(wrap_degrees(poses.headings_deg - compute_bearing(chords_m)))[is_moving]
        focal_length = estimate.calibration.focal_length_diagonals
        width, height = motion.image_sizes[0]
        half_width = width / np.hypot(width, height) / 2
        rows.append(
            [
                name,
                description,
                "{:.2f}, {:.2f} m".format(*np.nanpercentile(errors_m, [50, 95])),
                "{:.1f}, {:.1f}°".format(*np.nanpercentile(errors_deg, [50, 95])),
                f"{estimate.start_utc_s - start_utc_s:+.2f} s",
                f"{2 * np.degrees(np.arctan(half_width / focal_length)):.1f}°"
                if focal_length
                else "",
            ]
        )
    return rows


def measure_excerpt_clocks(reference: GpsTrack, motion: ImageMotion) -> list[list[float]]:
    """Return the initial error, the final error and its sigma, for two clocks of each excerpt."""
    rng = np.random.default_rng(0)
    row_count = _EXCERPT_S * _FRAME_RATE_HZ
    results = []
    for first_row in range(0, len(motion) - row_count, row_count):
        excerpt = motion.select_rows(slice(first_row, first_row + row_count))
        excerpt = concatenate_motion([(excerpt, -first_row / _FRAME_RATE_HZ)])
        clock = ClockCandidate(reference.timestamps_s[first_row], "", is_exact=False)
        track = degrade_track(reference, first_row)
        for error_s in (0, rng.choice([-1, 1]) * rng.uniform(1, 10)):
            candidates = [replace(clock, start_utc_s=clock.start_utc_s + error_s)]
            estimate = estimate_trajectory(track, candidates, _EXCERPT_S, motion=excerpt)
            results.append(
                [error_s, estimate.start_utc_s - clock.start_utc_s, estimate.clock_sigma_s]
            )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kitti", type=Path, help="videos at 10 frames per second, each with a GPX")
    args = parser.parse_args()
    table = [["sequence", "track", "position", "heading", "clock error", "field of view"]]
    clocks = []
    for path in sorted(args.kitti.glob("*.mp4")):
        reference = read_log(path.with_suffix(".gpx")).track
        motion = track_video(path)
        table += measure_poses(path.stem, reference, motion)
        clocks += measure_excerpt_clocks(reference, motion)
    print_markdown_table(table)
    initial_s, final_s, sigmas_s = np.abs(clocks).T
    table = [["clock", "excerpts", "within 0.5 s", "within twice the sigma"]]
    for name, rows in {"correct": initial_s == 0, "1 to 10 s off": initial_s > 0}.items():
        counts = rows.sum(), (final_s < 0.5)[rows].sum(), (final_s < 2 * sigmas_s)[rows].sum()
        table.append([name, *map(str, counts)])
    print_markdown_table(table)


if __name__ == "__main__":
    main()
