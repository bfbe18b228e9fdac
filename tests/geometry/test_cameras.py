import numpy as np
import pytest

from signtree.geometry.cameras import (
    CAMERA_MODELS,
    EquirectangularCamera,
    FisheyeCamera,
    PinholeCamera,
    compute_edge_rays,
)

IMAGE_SIZE = np.array([1600.0, 800.0])
DIAGONAL_PX = np.hypot(*IMAGE_SIZE)


def make_ray(azimuth_deg):
    return np.array([np.sin(np.radians(azimuth_deg)), 0, np.cos(np.radians(azimuth_deg))])


@pytest.mark.parametrize("projection", CAMERA_MODELS)
@pytest.mark.parametrize("seed", range(3))
def test_pixels_round_trip_through_unit_rays(projection, seed):
    rng = np.random.default_rng(seed)
    model = CAMERA_MODELS[projection](rng.uniform(0.25, 1), rng.uniform(0, 1))
    pixels = np.vstack([rng.uniform(0, 1, (50, 2)) * IMAGE_SIZE, IMAGE_SIZE / 2])
    rays = model.pixels_to_rays(pixels, IMAGE_SIZE)
    assert np.linalg.norm(rays, axis=1) == pytest.approx(1)
    assert model.rays_to_pixels(7 * rays, IMAGE_SIZE) == pytest.approx(pixels)


@pytest.mark.parametrize(
    ("model", "expected_offset_px"),
    [
        (PinholeCamera(400 / DIAGONAL_PX), 400 * np.sqrt(3)),
        (FisheyeCamera(400 / DIAGONAL_PX, 0), 400 * np.sqrt(3)),
        (FisheyeCamera(400 / DIAGONAL_PX, 0.75), 800 / np.sqrt(3)),
        (FisheyeCamera(400 / DIAGONAL_PX, 1), 400 * np.pi / 3),
        (EquirectangularCamera(), 1600 / 6),
    ],
)
def test_ray_at_60_degrees_matches_textbook_projection(model, expected_offset_px):
    pixel = model.rays_to_pixels(make_ray(60), IMAGE_SIZE)
    assert pixel == pytest.approx([800 + expected_offset_px, 400])


@pytest.mark.parametrize("model_type", [PinholeCamera, FisheyeCamera])
def test_fitted_focal_length_gives_field_of_view(model_type):
    focal_length = model_type(distortion=0.8).fit_focal_length(130, IMAGE_SIZE)
    assert model_type(focal_length, 0.8).compute_field_of_view_deg(IMAGE_SIZE) == pytest.approx(130)


@pytest.mark.parametrize("projection", CAMERA_MODELS)
def test_rays_behind_camera_project_to_finite_pixels(projection):
    rays = np.array([make_ray(90), make_ray(180), [0, 0, -1], [0, 0, 0]])
    assert np.isfinite(CAMERA_MODELS[projection]().rays_to_pixels(rays, IMAGE_SIZE)).all()


def test_pixel_difference_crosses_seam_only_in_panorama():
    first = np.array([10.0, 5])
    second = np.array([1590.0, 0])
    assert EquirectangularCamera().subtract_pixels(first, second, IMAGE_SIZE).tolist() == [20, 5]
    assert PinholeCamera().subtract_pixels(first, second, IMAGE_SIZE).tolist() == [-1580, 5]


def test_edge_rays_span_angular_height_of_box():
    box = np.array([100.0, 380, 140, 420])
    top, bottom = compute_edge_rays(EquirectangularCamera(), box, IMAGE_SIZE)
    assert np.degrees(np.arccos(top @ bottom)) == pytest.approx(9)
    assert top[1] < 0 < bottom[1]
