from signtree.models.archive import read_model
from signtree.models.registry import BUNDLED_MODELS, list_bundled_models, resolve_model_path


def test_registry_lists_every_bundled_file_with_its_task():
    paths = list_bundled_models()
    assert sorted(paths.values()) == sorted(paths["de"].parent.iterdir())
    assert {name: read_model(name, task=None).manifest.task for name in paths} == BUNDLED_MODELS
    assert list(list_bundled_models("detect")) == ["finder"]


def test_bundled_name_resolves_in_any_case_and_path_is_unchanged(tmp_path):
    assert resolve_model_path("GTSRB") == list_bundled_models()["gtsrb"]
    assert resolve_model_path(tmp_path / "de") == tmp_path / "de"
