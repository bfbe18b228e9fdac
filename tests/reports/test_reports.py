import csv
import json
import tracemalloc

import pytest
from factories import load_example_sign, write_image_folder

import signtree

MARKUP_NAME = "<img src=x onerror=alert(1)>$a_$ & {{7*7}}"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = write_image_folder(tmp_path_factory.mktemp("pages") / "data")
    (root / "classes.csv").write_text(f"id,name\n0,Left\n1,Right\n2,{MARKUP_NAME}\n10,=1+1\n")
    load_example_sign("give-way").resize((40, 70)).save(root / "2" / "<b>odd.png")
    return root


def render_page(browser, path):
    """Open a page, check that it renders and is self-contained, and return its text and images."""
    page = browser.new_page(viewport={"width": 420, "height": 800})
    problems = []
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.goto(path.as_uri())
    images = dict(page.evaluate("[...document.images].map(i => [i.alt, i.naturalWidth])"))
    assert not problems
    assert all(images.values())
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not page.locator("script, b, img[onerror]").count()
    return page.inner_text("body"), list(images)


def test_train_and_evaluate_reports_render_and_escape_names(
    browser, command, data, quick_recipe, tmp_path
):
    model, report, probabilities_path = (
        tmp_path / name for name in ("m.signtree", "r.html", "p.csv")
    )
    outputs = ["--report", report, "--probabilities", probabilities_path, "--json"]
    trained = json.loads(
        command("train", data, "--out", model, "--recipe", quick_recipe, *outputs).out
    )
    text, images = render_page(browser, report)
    assert MARKUP_NAME in text
    assert {"Training loss", "Accuracy on held-out photos", "Confusion matrix"} <= set(images)
    rows = list(csv.DictReader(probabilities_path.read_text("utf-8-sig").splitlines()))
    validation_rows = [row for row in rows if row["split"] == "validation"]
    assert (len(rows), len(validation_rows)) == (49, trained["validation"]["images"])
    assert not {row["sign"] for row in validation_rows} & {
        row["sign"] for row in rows if row["split"] == "train"
    }

    assert command("evaluate", data, "--model", model, *outputs).status == 1
    result = json.loads(command("evaluate", data, "--model", model, *outputs, "--overwrite").out)
    text, images = render_page(browser, report)
    assert f"{result['accuracy']:.2%}" in text
    assert f"{MARKUP_NAME}\npredicted =1+1" in text
    assert {"2/<b>odd.png, 40x70", "Reliability: accuracy", "Risk: error rate if labelled"} <= set(
        images
    )
    assert str(data.parent) not in report.read_text()


def test_audit_report_renders_and_escapes_names(browser, command, data, tmp_path):
    assert command("audit", data, "--no-labels", "--report", tmp_path / "r.html").status == 0
    text, images = render_page(browser, tmp_path / "r.html")
    assert MARKUP_NAME in text
    assert "--filter shape" in text
    assert {"2/<b>odd.png, 40x70", "Crops by size", "Aspect ratio (width / height)"} <= set(images)


def test_explain_memory_is_independent_of_image_size(tmp_path):
    peaks = []
    for side in (600, 3000):
        image = load_example_sign("stop").resize((side, side))
        tracemalloc.start()
        signtree.explain(image, out=tmp_path / f"{side}.png")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize("suffix", ["webp", "avif", "gif", "tiff", "jpg", "ppm"])
def test_report_embeds_crops_of_every_image_format(tmp_path, suffix):
    write_image_folder(tmp_path / "data", {"stop": "stop"}, signs=1, frames=1, suffix=suffix)
    signtree.audit(tmp_path / "data", labels=False, report=tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text().count("data:image/webp") == 1
