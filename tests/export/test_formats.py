import json
from functools import cache, wraps

import jax
import numpy as np
import pytest

import esrjax
from esrjax.export import likenesses
from esrjax.export.contract import check_against_jax
from esrjax.models.file import to_bytes
from tests.helpers import distance

onnx = pytest.importorskip("onnx")
session = pytest.importorskip("esrjax.export.onnx").session


@pytest.fixture(autouse=True, scope="module")
def painted_once():
    """Painting a model's object takes seconds, and gives the same picture each time."""
    paint = cache(lambda model: likenesses._painted.__wrapped__(model, np.random.default_rng(0)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(likenesses, "_painted", wraps(likenesses._painted)(lambda m, _: paint(m)))
        yield


@pytest.mark.parametrize("kind", ["model", "sparse_model", "paper_model"])
def test_every_kind_of_model_exports_to_onnx(kind, request, new_shapes, tmp_path):
    model = request.getfixturevalue(kind)
    (path,) = esrjax.export_model(model, tmp_path / "m.onnx")
    runner, gaps = session(path.read_bytes()), []
    for image, box in zip(new_shapes.images, new_shapes.boxes):
        crop = esrjax.crop(model, image, box).pixels
        points, confidence = runner.run(["points", "confidence"], {"crop": crop})
        expected = esrjax.predict(model, crop)
        gaps.append((distance(points, expected.points), abs(confidence - expected.confidence)))
    assert (np.mean(gaps, axis=0) < (0.05, 0.01)).all()


def test_the_bundled_model_exports_small_standard_and_described(run, faces, photo, tmp_path):
    assert run("export", "--out", tmp_path / "m.onnx")[0] == 0
    assert (tmp_path / "m.onnx").stat().st_size < 1.5 * len(to_bytes(faces))
    proto = onnx.load(tmp_path / "m.onnx")
    assert {node.domain for node in proto.graph.node} == {""}
    described = {entry.key: entry.value for entry in proto.metadata_props}
    assert [each.name for each in proto.graph.output] == ["points", "confidence", "uncertainty"]
    finder = session((tmp_path / "m.detector.onnx").read_bytes())
    assert finder.run(["scores"], {"tile": photo[:512:2, :512:2, 1].copy()})[0].shape == (32, 32)
    assert "WIDER" in finder.get_modelmeta().custom_metadata_map["terms"]
    assert described["terms"] == faces.origin.terms
    assert json.loads(described["crop"])["width"] == faces.framing.width


def test_stablehlo(model, new_shapes, tmp_path):
    (path,) = esrjax.export_model(model, tmp_path / "m.bin", "stablehlo")
    exported = jax.export.deserialize(bytearray(path.read_bytes()))
    crop = esrjax.crop(model, new_shapes.images[0], new_shapes.boxes[0]).pixels
    points, _ = exported.call(crop)
    assert distance(points, esrjax.predict(model, crop).points) < 0.05
    assert "For tests only." in exported.mlir_module()


@pytest.mark.parametrize("kind", ["model", "faces"])
@pytest.mark.parametrize(
    "fault",
    [
        lambda points, confidence: (points + 0.1, confidence),
        lambda points, confidence: (points, 0.0),
        lambda points, confidence: (points + (confidence > 0.3), confidence),
    ],
    ids=["shifted", "never confident", "wrong only on the object"],
)
def test_a_wrong_export_is_caught(kind, fault, request):
    model = request.getfixturevalue(kind)

    def faulty(crop):
        result = esrjax.predict(model, crop)
        return fault(np.asarray(result.points), float(result.confidence))

    with pytest.raises(RuntimeError, match="differs from JAX"):
        check_against_jax(model, faulty)


def test_stablehlo_with_uncertainty_and_a_detector(faces, tmp_path):
    paths = esrjax.export_model(faces, tmp_path / "m.bin", "stablehlo", uncertainty=True)
    cascade, finder = (jax.export.deserialize(bytearray(path.read_bytes())) for path in paths)
    assert cascade.out_avals[2].shape == (68,) and finder.out_avals[1].shape == (32, 32, 2, 3)
