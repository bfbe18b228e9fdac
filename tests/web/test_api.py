import io
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from factories import EXAMPLES, SIGNS
from PIL import Image
from serving import start_server

from signtree.web.middleware import MAX_UPLOAD_BYTES

STOP = (SIGNS / "stop.png").read_bytes()


@pytest.fixture(scope="module")
def client(surveyed, tmp_path_factory):
    copy = tmp_path_factory.mktemp("served") / "signs.db"
    copy.write_bytes(surveyed.read_bytes())
    with (
        start_server(copy) as (address, _),
        httpx.Client(base_url=f"http://{address}", trust_env=False) as http_client,
    ):
        assert address.startswith("127.0.0.1:")
        yield http_client


def test_http_results_equal_python_results(client, bundled):
    (expected,) = bundled.classify(SIGNS / "stop.png")
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda _: client.post("/api/classify", content=STOP), range(40)))
    responses.append(client.post("/api/classify", files={"file": ("a.png", STOP)}))
    assert {(r.json()["label"], r.json()["confidence"]) for r in responses} == {
        ("14", expected.confidence)
    }
    signs = client.post("/api/detect", content=(EXAMPLES / "street.jpg").read_bytes()).json()
    assert [tuple(sign["box"]) for sign in signs] == [
        s.box for s in bundled.detect(EXAMPLES / "street.jpg")
    ]
    assert "/api/detect" in client.get("/openapi.json").json()["paths"]


def test_invalid_requests_get_status_400_with_detail(client):
    huge = io.BytesIO()
    Image.new("1", (9000, 9000)).save(huge, "PNG")
    for content, expected_detail in [
        (b"", "not an image"),
        (STOP[:200], "damaged"),
        (huge.getvalue(), "pixels"),
    ]:
        response = client.post("/api/detect", content=content)
        assert (response.status_code, expected_detail in response.json()["detail"]) == (400, True)
    assert client.post("/api/explain?box=0&box=0&box=999&box=9", content=STOP).status_code == 400
    assert client.post("/api/signs/1/relabel", json={"label": "' OR 1 --"}).status_code == 400
    assert client.post("/api/signs/99/confirm").status_code == 400


def test_oversized_uploads_are_refused_with_and_without_a_stated_length(client):
    chunks = [bytes(1_000_000)] * (MAX_UPLOAD_BYTES // 1_000_000 + 1)
    for content in (b"".join(chunks), iter(chunks)):
        assert client.post("/api/classify", content=content).status_code == 413


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "other.test"},
    ],
)
def test_other_origins_and_host_names_change_and_see_nothing(client, headers):
    routes = client.get("/openapi.json").json()["paths"] | {"/review": ["get"]}
    assert "/api/signs/{sign}/edit" in routes
    for path, methods in routes.items():
        for method in methods:
            url = re.sub(r"\{\w+\}", "1", path.replace("{kind}", "frame"))
            assert client.request(method, url, headers=headers).status_code == 403
    assert client.get("/api/signs/1").json()["review"] is None


@pytest.mark.parametrize(
    "path", ["{static}/%2e%2e/app.py", "{static}/..%2fapp.py", "/signs.db", "/docs"]
)
def test_no_other_file_is_served(client, path):
    static = re.findall(r"/static/\w+", client.get("/").text)[0]
    assert client.get(f"{static}/icon.svg").status_code == 200
    assert client.get(path.format(static=static)).status_code == 404


@pytest.mark.parametrize(
    ("size", "expected_size"), [((2000, 900), (2000, 900)), ((3000, 4500), (1000, 1500))]
)
def test_preview_is_at_most_2000_px_and_states_full_size(client, size, expected_size):
    Image.new("RGB", size).save(buffer := io.BytesIO(), "JPEG")
    response = client.post("/api/preview", content=buffer.getvalue())
    assert response.headers["Image-Size"] == "{}x{}".format(*size)
    assert Image.open(io.BytesIO(response.content)).size == expected_size
