from pathlib import Path

import pytest
from factories import SIGNS

import signtree

CASCADE_MODEL = Path(__file__).parent.parent / "fixtures/format-1.signtree"


@pytest.mark.parametrize("model", ["de", CASCADE_MODEL], ids=["flat", "cascade"])
@pytest.mark.parametrize("name", ["stop", "keep-left", "sky"])
def test_explanation_agrees_with_classify(model, name):
    path = SIGNS / f"{name}.png"
    (expected,) = signtree.load(model).classify(path)
    explanation = signtree.explain(path, model)
    assert explanation.prediction == expected
    final_stage = explanation.stages[-1 if model == CASCADE_MODEL else 0]
    if expected.label:
        assert final_stage.top[0] == (expected.name, expected.confidence)
    titles = [stage.title for stage in explanation.stages]
    if titles[0] == "first pass (its answer stands)":
        assert all("not needed" in title for title in titles if title.startswith("expert"))
