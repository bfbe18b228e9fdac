"""Tracks, optical flow and trajectory estimates for the tests of `surveying.motion`."""

from dataclasses import replace
from functools import cache

import numpy as np
from simulator.drive import ORIGIN, START_UTC_S, generate_drive
from simulator.lens import Lens

from signtree.geometry.geodesy import enu_to_lon_lat, lon_lat_to_enu, wrap_degrees
from signtree.media.frames import Frame
from signtree.surveying.motion import MotionEstimator, estimate_trajectory, make_motion_thumbnail
from signtree.telemetry.clock import ClockCandidate
from signtree.telemetry.track import GpsTrack

SMALL_PINHOLE = Lens("pinhole", 65, (256, 144))
EXACT_CLOCK = [ClockCandidate(START_UTC_S, "embedded GPS", True)]


@cache
def build_drive(*traits, seed=2000, **changes):
    """Return a simulated drive with small frames. Equal arguments give the same object."""
    return replace(generate_drive(seed, traits), **{"lens": SMALL_PINHOLE, **changes})


def track_frames(images, times_s):
    estimator = MotionEstimator()
    for image, time_s in zip(images, times_s, strict=True):
        estimator.update(make_motion_thumbnail(Frame(image)), time_s)
    return estimator.finish()


@cache
def track_drive(drive):
    return track_frames(drive.render_frames(), drive.frame_times_s)


def build_track(times_s, points_m, origin=ORIGIN, **fields):
    lon_lat = enu_to_lon_lat(np.asarray(points_m, dtype=float), np.asarray(origin))
    return GpsTrack(START_UTC_S + np.asarray(times_s, dtype=float), lon_lat, "test", **fields)


def build_straight_points(times_s, speed_mps=12.0):
    """Return the points of a drive due north."""
    return np.outer(times_s, [0, speed_mps])


def estimate_drive(drive, clock_candidates=EXACT_CLOCK, **options):
    if "motion" not in options:
        options["motion"] = track_drive(drive)
    track = GpsTrack(*drive.fixes, "test")
    return estimate_trajectory(track, clock_candidates, drive.duration_s, **options)


def get_points(estimate, times_s):
    return lon_lat_to_enu(estimate.trajectory.get_poses(np.asarray(times_s)).lon_lat, ORIGIN)


def measure_position_errors(drive, estimate):
    expected_m = drive.motion.get_points(drive.frame_times_s, drive.lever_arm_m)
    return np.linalg.norm(get_points(estimate, drive.frame_times_s) - expected_m, axis=1)


def measure_heading_errors(drive, estimate):
    headings_deg = estimate.trajectory.get_poses(drive.frame_times_s).headings_deg
    expected_deg = np.degrees(drive.motion.get_headings(drive.frame_times_s))
    return np.abs(wrap_degrees(headings_deg - expected_deg))
