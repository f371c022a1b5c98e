import json
import shutil
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

import esrjax
from esrjax.data.images import write_image
from esrjax.data.video import write_video
from tests.helpers import distance

pytest.importorskip("ziglang")
browsers = pytest.importorskip("playwright.sync_api")
expect = browsers.expect
expect.set_options(timeout=30_000)

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
TERMS = "<b>Terms</b> & conditions"


@pytest.fixture(scope="module")
def folder(faces, tmp_path_factory):
    model = replace(faces, origin=replace(faces.origin, terms=TERMS))
    written = esrjax.export_model(model, folder := tmp_path_factory.mktemp("web"), "web")
    assert sum(path.stat().st_size for path in written) < 1.5e6
    return folder


def film(photo):
    """The portrait sliding from side to side, and then gone, as a Y4M file."""
    frames = [
        np.roll(photo[:480], round(80 * np.sin(t / 10)), axis=1) * (t < 50) for t in range(100)
    ]
    planes = (cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420).tobytes() for frame in frames)
    return b"YUV4MPEG2 W512 H480 F25:1 Ip A1:1 C420\n" + b"".join(b"FRAME\n" + p for p in planes)


@pytest.fixture(scope="module")
def site(folder, photo):
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    (folder / "film.y4m").write_bytes(film(photo))
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-video-capture={folder / 'film.y4m'}"]
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        browsers.sync_playwright() as tool,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = tool.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield browser, f"http://127.0.0.1:{server.server_port}/"
        browser.close()
        server.shutdown()


@pytest.fixture
def page(site):
    browser, address = site
    size, allowed = {"width": 340, "height": 740}, ["clipboard-read", "clipboard-write"]
    page, requests, errors = browser.new_page(viewport=size, permissions=allowed), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(address)
    page.wait_for_selector("#camera:enabled")
    yield page
    page.close()
    assert not errors and all(url.startswith((address, "file:", "blob:")) for url in requests)


def says(page, text):
    expect(page.locator("#status")).to_contain_text(text)


def saved(page, kind):
    with page.expect_download() as download:
        page.press(f"[data-save={kind}]", "Enter")
    return download.value.path()


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_the_module_in_node(folder, faces, photo):
    (folder / "photo.rgba").write_bytes(cv2.cvtColor(photo, cv2.COLOR_RGB2RGBA).tobytes())
    script = """import { readFileSync } from "node:fs";
        import { load } from "./landmarks.js";
        const image = { data: readFileSync("photo.rgba"), width: 512, height: 600 };
        console.log(JSON.stringify((await load()).alignAll(image)));"""
    (folder / "try.mjs").write_text(script)
    (found,) = json.loads(subprocess.check_output(["node", "try.mjs"], cwd=folder))
    expected = esrjax.align(faces, photo)
    assert distance(found["points"], expected.points) < 1.5
    assert np.mean(found["uncertainty"]) == pytest.approx(expected.uncertainty.mean(), rel=0.2)


def test_a_group_photo_is_found_saved_and_copied(page, faces, photo, tmp_path):
    write_image(tmp_path / "two.png", two := np.hstack([photo, photo[:, ::-1]]))
    page.set_input_files("#photo", tmp_path / "two.png")
    says(page, "2 faces found")
    page.click("#view")
    page.click("#view", button="right")
    found = json.loads(saved(page, "json").read_text())
    for points in esrjax.align_all(faces, two)[1].points:
        assert min(distance(each["points"], points) for each in found) < 1.5
    rows = np.loadtxt(saved(page, "csv"), delimiter=",", skiprows=1)
    assert rows[:, 4:140].ravel().tolist() == np.ravel([each["points"] for each in found]).tolist()
    assert esrjax.read_image(saved(page, "png")).shape == two.shape[:2]
    page.click("[data-copy=json]")
    says(page, "Copied")
    assert json.loads(page.evaluate("navigator.clipboard.readText()")) == found
    page.set_input_files("#photo", tmp_path / "two.png")
    says(page, "2 faces found")
    assert page.inner_text("#terms").startswith(TERMS)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340

    cv2.imwrite(str(tmp_path / "clear.png"), np.zeros((*two.shape[:2], 4), np.uint8))
    page.set_input_files("#photo", tmp_path / "clear.png")
    says(page, "No face found")
    assert esrjax.read_image(saved(page, "png")).min() == 255
    (tmp_path / "notes.png").write_text("no picture")
    page.set_input_files("#photo", tmp_path / "notes.png")
    says(page, "notes.png is not a picture")


def test_the_camera_finds_a_face_again_and_says_when_it_ends(page):
    page.dblclick("#camera")
    for words in ("1 face found", "No face found", "1 face found"):
        says(page, words)
    page.evaluate("video.srcObject.getTracks()[0].dispatchEvent(new Event('ended'))")
    says(page, "The camera has stopped")


@pytest.mark.parametrize(("error", "words"), [("NotAllowed", "refused"), ("NotFound", "No camera")])
def test_a_camera_that_will_not_start(page, error, words):
    refusal = f"Promise.reject(new DOMException('', '{error}Error'))"
    page.evaluate(f"() => {{ navigator.mediaDevices.getUserMedia = () => {refusal}; }}")
    page.press("#camera", "Enter")
    says(page, words)


def test_a_page_that_cannot_load_says_why(page, folder):
    page.route("**/landmarks.wasm", lambda route: route.fulfill(status=404))
    page.reload()
    says(page, "The model did not load")
    page.goto((folder / "index.html").as_uri())
    says(page, "from disk")


@pytest.mark.parametrize("name", ["drawn.mp4", "drawn.webm"])
def test_an_annotated_video_plays(page, folder, photo, name):
    with write_video(folder / name, 25) as write:
        for _ in range(3):
            write(photo[:64, :96])
    page.goto(page.url + name)
    page.wait_for_function("document.querySelector('video').videoWidth === 96")
    assert page.evaluate("document.querySelector('video').error") is None
