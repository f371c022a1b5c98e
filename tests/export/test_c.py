import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import esrjax
from esrjax.data.images import write_image
from esrjax.data.specimen import PORTRAIT_BOX
from esrjax.export.c.binding import Library, build, compiler
from esrjax.export.c.library import c_files
from esrjax.export.c.printer import print_function
from esrjax.geometry.schemes import Scheme
from tests.helpers import GOLDEN, distance

pytestmark = pytest.mark.skipif(not compiler(), reason="needs a C compiler")
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
ARM = shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")


@pytest.fixture(scope="module")
def sources(faces):
    return c_files(faces)


@pytest.fixture(scope="module")
def library(sources, tmp_path_factory):
    return Library.built(sources, 68, tmp_path_factory.mktemp("c"), "-O2", "-std=c99", *STRICT)


@pytest.mark.parametrize("kind", ["model", "dense_model", "sparse_model", "paper_model"])
def test_every_kind_of_model_gives_jaxs_results(kind, request, new_shapes, tmp_path):
    model = request.getfixturevalue(kind)
    library, gaps = Library.built(c_files(model), 7, tmp_path, *STRICT), []
    for image, box in zip(new_shapes.images, new_shapes.boxes):
        crop = esrjax.crop(model, image, box).pixels
        whole = model.framing.to_pixels(np.array([[-0.5, -0.5], [0.5, 0.5]])).ravel()
        found, expected = library.align(crop, whole), esrjax.predict(model, crop)
        gaps.append(
            [
                abs(found[name] - getattr(expected, name)).mean()
                for name in ("points", "confidence", "uncertainty")
            ]
        )
    assert (np.median(gaps, axis=0) < 1e-3).all()
    with pytest.raises(ValueError, match="-5"):
        library.align_all(new_shapes.images[0])


@pytest.mark.parametrize("scale", [0.3, 1, 3, 7])
def test_a_box_of_any_size_is_cropped_as_in_python(library, faces, photo, scale):
    image, box = cv2.resize(photo, None, fx=scale, fy=scale), scale * np.array(PORTRAIT_BOX)
    for pixels in (image, image[..., 1], np.dstack([image, image[..., 0]])):
        assert (
            distance(library.align(pixels, box)["points"], esrjax.align(faces, pixels, box).points)
            < scale
        )


def test_a_group_is_found_as_in_python(library, faces, photo):
    group = np.hstack(
        [photo, np.pad(photo[::3, ::3], ((200, 200), (0, 0), (0, 0)))[:600], photo[:, ::-1]]
    )
    found, (_, expected) = library.align_all(group), esrjax.align_all(faces, group)
    assert len(found) == len(expected.points) == 3
    assert all(min(distance(own, each) for own in found["points"]) < 2 for each in expected.points)
    (moved,) = library.follow(np.roll(group, 9, axis=1), found[0])
    assert distance(moved["points"], found[0]["points"] + (9, 0)) < 2


def test_threads_share_the_model(library, photo):
    def run(_):
        own = Library.__new__(Library)
        vars(own).update(vars(library), scratch=library.scratch.copy()[1:])
        return [own.align(photo, PORTRAIT_BOX).tobytes() for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        assert len({each for results in pool.map(run, range(4)) for each in results}) == 1
    assert len(library.scratch) < 2e6


def test_a_model_of_format_1_has_no_uncertainty(tmp_path):
    model = esrjax.load(GOLDEN / "sparse-1.esr")
    found = Library.built(c_files(model), model.landmarks, tmp_path).align(
        np.zeros((9, 9), "u1"), (0, 0, 8, 8)
    )
    assert np.isnan(found["uncertainty"]).all() and np.isfinite(found["points"]).all()


@pytest.mark.parametrize("kind", ["faces", "upright"])
def test_bad_input_is_harmless_under_the_sanitisers(kind, faces, tmp_path):
    model = esrjax.truncate(faces, 2)
    if kind == "upright":
        model = esrjax.load(GOLDEN / "pca-2.esr")
        model = replace(model, framing=replace(model.framing, upright=True, handed=True))
    checks = "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"
    fuzz = {"fuzz.c": Path(__file__).with_name("fuzz.c").read_text()}
    build([*compiler(), *checks, "fuzz.c", "landmarks.c", "-lm"], c_files(model) | fuzz, tmp_path)
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(not ARM, reason="needs the aarch64 cross compiler and qemu-user")
def test_the_example_on_arm(sources, library, photo, tmp_path):
    write_image(tmp_path / "photo.ppm", small := photo[::4, ::4])
    command = [
        "aarch64-linux-gnu-gcc",
        "-O1",
        "-static",
        *STRICT,
        "example.c",
        "landmarks.c",
        "-lm",
    ]
    build(command, sources, tmp_path)
    printed = subprocess.check_output(
        ["qemu-aarch64", "a.out", "photo.ppm"], cwd=tmp_path, text=True
    )
    points = np.array(printed.replace(",", " ").split()[1:], float).reshape(68, 2)
    assert distance(points, library.align_all(small)["points"][0]) < 0.1


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_two_models_link_together_from_cpp_and_text_stays_text(model, tmp_path):
    terms = 'é */ "??/\n#error \\'
    named = replace(model, origin=replace(model.origin, terms=terms), scheme=Scheme((terms,) * 7))
    main = """#include <cstdio>
        #include "one.h"
        #include "two.h"
        int main() {
          const char *names[] = ONE_NAMES;
          std::printf("%s%s", ONE_TERMS, names[6]);
          return one_scratch_bytes(9, 9) != two_scratch_bytes(9, 9);
        }"""
    files = c_files(named, "one") | c_files(model, "two") | {"main.cpp": main}
    build(["c++", "-xc++", *STRICT, "main.cpp", "one.c", "two.c"], files, tmp_path)
    assert subprocess.check_output([tmp_path / "a.out"]).decode() == 2 * terms


def test_an_unknown_primitive_is_named():
    with pytest.raises(esrjax.InputError, match="`cos`"):
        print_function("f", lambda _, x: jnp.cos(x), None, jax.ShapeDtypeStruct((3,), "f4"))


def test_the_command(run, tmp_path, monkeypatch):
    command = "export", "open", "--out", tmp_path, "--format", "c", "--name"
    assert "C identifier" in run(*command, "a-b")[2]
    status, _, said = run(*command, "faces")
    assert (
        status == 0
        and "agrees with JAX" in said
        and "FairFace" in (tmp_path / "faces.h").read_text()
    )
    assert "--force" in run(*command, "faces")[2]
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "no C compiler" in run(*command, "faces", "--force")[2]
