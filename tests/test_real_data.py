"""Lower bounds on real data, well below those in docs/benchmarks.md. They need SIGNTREE_DATA."""

import shutil

import numpy as np
import pytest
from factories import render_street
from PIL import Image

import signtree
from signtree.datasets.source import read_dataset
from signtree.datasets.templates import read_templates


@pytest.mark.parametrize("precision", ["float", "int8"])
@pytest.mark.parametrize("model", ["de", "gtsrb"])
def test_bundled_models_reach_accuracy_on_gtsrb_test_set(real_data, model, precision):
    result = signtree.evaluate(real_data / "gtsrb-sample", model, precision=precision)
    assert result.images == 12_630
    assert result.accuracy > {"de": 0.991, "gtsrb": 0.993}[model]
    assert result.coverage > 0.98
    assert result.calibration_error < 0.015


def test_gtsrb_is_read_with_track_ids_and_class_names(real_data):
    dataset = read_dataset(real_data / "gtsrb-sample", "train")
    assert (len(dataset), len(set(dataset.track_ids))) == (6535, 1307)
    assert dataset.classes[14] == signtree.SignClass(
        "14", "Stop", "DE:206", "Halt. Vorfahrt gewähren"
    )


def test_road_patches_are_rejected(real_data, bundled):
    rng = np.random.default_rng(0)
    patches = []
    for path in sorted((real_data / "gtsdb-sample/test").glob("*.jpg")):
        with Image.open(path) as frame:
            for x, y, side in rng.integers([0, 0, 24], [1260, 700, 100], (25, 3)).tolist():
                patches.append(frame.crop((x, y, x + side, y + side)))
    assert len(patches) == 1000
    assert sum(prediction.label is not None for prediction in bundled.classify(patches)) < 10


def test_training_on_gtsrb_converges_without_pretrained_weights(real_data, tmp_path):
    trained = signtree.train(real_data / "gtsrb-sample", tmp_path / "m.signtree", epochs=4)
    assert trained.manifest.training.init is None
    assert signtree.evaluate(real_data / "gtsrb-sample", trained.path).accuracy > 0.9


def test_fine_tuning_needs_only_20_images_per_class(real_data, tmp_path):
    for class_id in ("1", "2", "4", "5", "18", "26", "38", "39"):
        image_paths = sorted((real_data / "gtsrb-sample/test" / class_id).iterdir())
        for split, split_paths in {"train": image_paths[:20], "test": image_paths[20:90]}.items():
            (tmp_path / split / f"c{class_id}").mkdir(parents=True)
            for image_path in split_paths:
                shutil.copy(image_path, tmp_path / split / f"c{class_id}")
    trained = signtree.train(tmp_path, tmp_path / "m.signtree", epochs=1)
    assert signtree.evaluate(tmp_path, trained.path).accuracy > 0.97


def test_detection_reaches_f1_and_ap_on_gtsdb_frames(real_data):
    metrics = signtree.evaluate(real_data / "gtsdb-sample").detection
    assert metrics.frames == 40
    assert metrics.f1 > 0.88
    assert metrics.ap50 > 0.9


def test_official_zone_template_is_distinguished_from_speed_limit(real_data, bundled):
    paths = [real_data / f"drawings/de/{number}.svg" for number in ("274.1", "274-30")]
    image = render_street([])
    for left, template in zip((60, 300), read_templates(paths), strict=True):
        sign_image = Image.fromarray(template).resize((70, 70))
        image.paste(sign_image, (left, 90), sign_image)
    signs = sorted(bundled.detect(image), key=lambda sign: sign.box)
    assert [(sign.code, sign.speed_limit) for sign in signs] == [
        ("DE:274.1", 30),
        ("DE:274-30", 30),
    ]


def test_audit_finds_stop_sign_leaked_across_gtsrb_splits(real_data):
    leaks = signtree.audit(real_data / "gtsrb-sample", labels=False).by_kind["leak"]
    assert [leak.labels for leak in leaks if leak.message.startswith("One")] == [("14", "14")]
    assert len(leaks) <= 2
