import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import esrjax
from esrjax.data.images import write_image
from esrjax.export.web import CACHED_RUNTIME
from tests.helpers import distance

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
TERMS = "<b>Terms</b> & conditions"
pytestmark = pytest.mark.skipif(
    not (CHROMIUM and CACHED_RUNTIME.is_dir()), reason="needs Chromium and onnxruntime-web"
)


def drifting_film(photo):
    """The portrait sliding from side to side, as a Y4M file."""
    frames = [np.roll(photo[:480], round(80 * np.sin(t / 10)), axis=1) for t in range(63)]
    planes = (cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420).tobytes() for frame in frames)
    return b"YUV4MPEG2 W512 H480 F20:1 Ip A1:1 C420\n" + b"".join(b"FRAME\n" + p for p in planes)


@pytest.fixture(scope="module")
def site(faces, photo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    model = replace(faces, origin=replace(faces.origin, terms=TERMS))
    esrjax.export_model(model, folder, "web", runtime=CACHED_RUNTIME)
    (folder / "film.y4m").write_bytes(drifting_film(photo))
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-video-capture={folder / 'film.y4m'}"]
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield browser, f"http://127.0.0.1:{server.server_port}/"
        browser.close()
        server.shutdown()


@pytest.fixture
def page(site):
    browser, address = site
    page, requests = browser.new_page(viewport={"width": 390, "height": 844}), []
    page.on("request", lambda request: requests.append((request.method, request.url)))
    page.goto(address)
    page.wait_for_selector("#camera:enabled")
    page.evaluate("window.seen = []; view.addEventListener('landmarks', e => seen.push(e.detail))")
    yield page
    page.close()
    assert all(method == "GET" and url.startswith(address) for method, url in requests)


def drag(page, box):
    view = page.wait_for_selector("#view")
    frame, width = view.bounding_box(), view.evaluate("view => view.width")
    start, end = np.reshape(box, (2, 2)) * frame["width"] / width + (frame["x"], frame["y"])
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()


def results(page, count):
    wait = """count => new Promise((done, fail) => {
        setInterval(() => seen.length >= count && done(seen), 20);
        setTimeout(fail, 60000);
    })"""
    return page.evaluate(wait, count)


@pytest.mark.parametrize("scale", [0.6, 1, 3])
def test_a_photo_gets_pythons_points(page, faces, photo, scale, tmp_path):
    resized = cv2.resize(photo, None, fx=scale, fy=scale)
    write_image(tmp_path / "photo.png", resized)
    page.set_input_files("#photo", tmp_path / "photo.png")
    gaps = []
    for count in range(1, 6):
        drag(page, scale * (np.array([170, 150, 360, 335]) + 2 * count))
        result = results(page, count)[-1]
        crop = esrjax.crop(faces, resized, result["box"])
        pixels = np.array(result["pixels"], np.uint8).reshape(crop.pixels.shape)
        assert np.abs(pixels.astype(int) - crop.pixels).mean() < 0.5
        points, expected = crop.from_image(result["points"]), esrjax.predict(faces, pixels)
        own = esrjax.predict(faces, crop.pixels).points
        doubt = abs(result["confidence"] - float(expected.confidence))
        gaps.append((distance(points, expected.points), doubt, distance(points, own)))
    # Rounding now and then flips a fern, and more often where the crops differ by it too.
    assert (np.median(gaps, axis=0) < (0.05, 0.01, 1)).all()
    assert page.inner_text("#terms") == TERMS
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_camera_follows_the_face(page):
    page.click("#camera")
    drag(page, (170, 150, 360, 335))
    for count in range(30, 2000, 30):
        noses = [r["points"][30][0] for r in results(page, count) if r["confidence"] > 0.3]
        if noses and np.ptp(noses) > 140:
            break
    assert 140 < np.ptp(noses) < 190
