"""A road of bends and junction turns, and a vehicle that drives, stops and reverses on it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

STEP_S = 0.02
_ROAD_STEP_M = 0.25
# The road extends this far beyond both ends of the drive, so that scenery fills the view.
ROAD_MARGIN_M = 80.0
_MAX_LATERAL_ACCELERATION_MPS2 = 2.2


def to_unit_vectors(headings_rad: np.ndarray | float) -> np.ndarray:
    """Return the east and north components of compass headings."""
    return np.stack([np.sin(headings_rad), np.cos(headings_rad)], axis=-1)


@dataclass(frozen=True, eq=False)
class Road:
    """The lane's centre line, sampled by station (distance along it)."""

    stations_m: np.ndarray
    points_m: np.ndarray
    headings_rad: np.ndarray

    def get_headings(self, stations_m: np.ndarray | float) -> np.ndarray:
        return np.interp(stations_m, self.stations_m, self.headings_rad)

    def get_points(
        self, stations_m: np.ndarray | float, right_m: np.ndarray | float = 0.0
    ) -> np.ndarray:
        axes = [np.interp(stations_m, self.stations_m, axis) for axis in self.points_m.T]
        right = to_unit_vectors(self.get_headings(stations_m) + np.pi / 2)
        return np.stack(axes, axis=-1) + np.asarray(right_m)[..., None] * right


@dataclass(frozen=True)
class Stop:
    """The vehicle waits at `station_m`, then reverses by `reverse_m` (if any) and drives on."""

    station_m: float
    duration_s: float
    reverse_m: float = 0.0


@dataclass(frozen=True, eq=False)
class VehicleMotion:
    """The rear axle's station and signed speed, every `STEP_S`."""

    road: Road
    times_s: np.ndarray
    stations_m: np.ndarray
    speeds_mps: np.ndarray

    def get_headings(self, times_s: np.ndarray | float) -> np.ndarray:
        return self.road.get_headings(np.interp(times_s, self.times_s, self.stations_m))

    def get_speeds(self, times_s: np.ndarray | float) -> np.ndarray:
        return np.interp(times_s, self.times_s, self.speeds_mps)

    def get_points(self, times_s: np.ndarray | float, lever_arm_m: float) -> np.ndarray:
        """Return the position of a point `lever_arm_m` ahead of the rear axle."""
        axle = self.road.get_points(np.interp(times_s, self.times_s, self.stations_m))
        return axle + lever_arm_m * to_unit_vectors(self.get_headings(times_s))

    def get_time(self, station_m: float) -> float:
        """Return when the vehicle first reaches `station_m`."""
        return float(self.times_s[np.argmax(self.stations_m >= station_m)])


def build_road(rng: np.random.Generator, length_m: float, turn_count: int) -> Road:
    """Return a gently bending road with `turn_count` turns of 60 to 100 degrees."""
    stations_m = np.arange(-ROAD_MARGIN_M, length_m + ROAD_MARGIN_M, _ROAD_STEP_M)
    phases = 2 * np.pi * (stations_m / rng.uniform(150, 400) + rng.random())
    curvatures = rng.uniform(0, 1 / 250) * np.sin(phases)
    direction = rng.choice([-1, 1])
    for index in range(turn_count):
        center_m = length_m * (index + rng.uniform(0.35, 0.65)) / turn_count
        bump = np.exp(-0.5 * ((stations_m - center_m) / rng.uniform(5, 9)) ** 2)
        # Alternating directions keep the road from crossing itself.
        angle_rad = direction * (-1) ** index * np.radians(rng.uniform(60, 100))
        curvatures += angle_rad * bump / (bump.sum() * _ROAD_STEP_M)
    headings_rad = rng.uniform(0, 2 * np.pi) + np.cumsum(curvatures) * _ROAD_STEP_M
    points_m = np.cumsum(to_unit_vectors(headings_rad), axis=0) * _ROAD_STEP_M
    return Road(stations_m, points_m - points_m[np.searchsorted(stations_m, 0)], headings_rad)


def drive_road(
    rng: np.random.Generator, road: Road, cruise_speed_mps: float, stops: list[Stop]
) -> VehicleMotion:
    """Drive the whole road, slowing down for its turns and `stops`."""
    acceleration_mps2 = rng.uniform(1.5, 2.5)
    curvatures = np.abs(np.gradient(road.headings_rad, road.stations_m)) + 1e-6
    variation = 1 + 0.1 * np.sin(2 * np.pi * (road.stations_m / 170 + rng.random()))
    limits = np.minimum(
        (cruise_speed_mps * variation) ** 2, _MAX_LATERAL_ACCELERATION_MPS2 / curvatures
    )
    # Squared speed may fall by at most 2 * acceleration per metre.
    ramp = 2 * acceleration_mps2 * road.stations_m
    speed_limits_mps = np.sqrt(np.minimum.accumulate((limits + ramp)[::-1])[::-1] - ramp)
    stations_m = [float(road.stations_m[0])]
    speeds_mps = [float(speed_limits_mps[0])]

    def drive_to(target_m: float, max_speed_mps: float, wait_s: float) -> None:
        direction = np.sign(target_m - stations_m[-1])
        while (remaining_m := direction * (target_m - stations_m[-1])) > 0:
            speed_mps = min(
                abs(speeds_mps[-1]) + acceleration_mps2 * STEP_S,
                (2 * acceleration_mps2 * remaining_m) ** 0.5,
                speed_limits_mps[int((stations_m[-1] - road.stations_m[0]) / _ROAD_STEP_M)],
                max_speed_mps,
            )
            speeds_mps.append(direction * speed_mps)
            stations_m.append(stations_m[-1] + speeds_mps[-1] * STEP_S)
        step_count = round(wait_s / STEP_S)
        stations_m.extend([stations_m[-1]] * step_count)
        speeds_mps.extend([0.0] * step_count)

    for stop in sorted(stops, key=lambda stop: stop.station_m):
        drive_to(stop.station_m, np.inf, stop.duration_s)
        if stop.reverse_m:
            drive_to(stop.station_m - stop.reverse_m, 2.5, 1.0)
    drive_to(road.stations_m[-2], np.inf, 0)
    times_s = np.arange(len(stations_m)) * STEP_S
    start_s = times_s[np.argmax(np.array(stations_m) >= 0)]
    return VehicleMotion(road, times_s - start_s, np.array(stations_m), np.array(speeds_mps))
