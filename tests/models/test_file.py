import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import esrjax
from esrjax.learning import Gradients
from esrjax.models.file import to_bytes
from tests.helpers import same_arrays


@pytest.mark.parametrize("kind", ["model", "dense_model", "sparse_model"])
def test_round_trip(kind, request, tmp_path):
    model = request.getfixturevalue(kind)
    esrjax.save(model, tmp_path / "m.esr")
    assert same_arrays(esrjax.load(tmp_path / "m.esr"), model)
    assert esrjax.info(tmp_path / "m.esr")["config"]["stages"] == 5
    assert [path.name for path in tmp_path.iterdir()] == ["m.esr"]


def edit_tensor(name, change):
    return lambda tensors, _: tensors.update({name: change(tensors[name])})


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (edit_tensor("stages.ferns.pairs", lambda x: x + 96), "out of range"),
        (edit_tensor("stages.probes.landmark", lambda x: x + 1), "out of range"),
        (edit_tensor("stages.probes.channel", lambda x: x + 9), "out of range"),
        (edit_tensor("mean_shape", lambda x: x * np.nan), "not finite"),
        (edit_tensor("stages.leaves.codes.words", lambda x: x[:, :, :8].copy()), "inconsistent"),
        (edit_tensor("starts", lambda x: x.astype(np.float16)), "inconsistent"),
        (lambda tensors, _: tensors.pop("stages.linear.codes"), "not expected"),
        (lambda tensors, _: tensors.pop("starts"), "starts is missing"),
        (lambda _, header: header.update(version=3), "newer"),
        (lambda _, header: header.update(bits=4), "inconsistent"),
        (lambda _, header: header["framing"].update(width=10**9), "width"),
        (lambda _, header: header.pop("origin"), "damaged"),
        (lambda _, header: header.pop("checksum"), "damaged"),
        (lambda _, header: header["framing"].update(box_pixels=57.0), "checksum"),
        (edit_tensor("stages.leaves.codes.words", lambda x: x ^ 1), "checksum"),
    ],
)
def test_an_inconsistent_file_is_refused(model_path, tmp_path, edit, reason):
    with safetensors.safe_open(model_path, "numpy") as file:
        header = json.loads(file.metadata()["esrjax"])
    tensors = safetensors.numpy.load_file(model_path)
    edit(tensors, header)
    safetensors.numpy.save_file(tensors, tmp_path / "bad.esr", {"esrjax": json.dumps(header)})
    with pytest.raises(esrjax.InputError, match=f"bad.esr.*{reason}"):
        esrjax.load(tmp_path / "bad.esr")


@pytest.mark.parametrize("name", ["0.codes", "3.scale", "5.bias"])
def test_a_detector_whose_layers_do_not_join_is_refused(faces, name):
    layers, (index, part) = list(faces.detector.network), name.split(".")
    layers[int(index)] = replace(layer := layers[int(index)], **{part: getattr(layer, part)[1:]})
    with pytest.raises(esrjax.InputError, match=f"inconsistent: detector.network.{name}"):
        to_bytes(replace(faces, detector=replace(faces.detector, network=tuple(layers))))


def test_truncated_and_foreign_files(model, tmp_path):
    cases = {
        to_bytes(model)[:-1]: "truncated",
        to_bytes(model)[:200]: "truncated",
        b"": "not an esrjax model",
        b"\x1f\x8b" * 50: "not an esrjax model.*gzip.*LFS.*dlib",
        safetensors.numpy.save({"w": np.zeros(3)}): "not an esrjax model",
    }
    for content, reason in cases.items():
        (tmp_path / "bad.esr").write_bytes(content)
        with pytest.raises(esrjax.InputError, match=reason):
            esrjax.load(tmp_path / "bad.esr")


@given(st.integers(0, 2200) | st.integers(0, 40_000), st.integers(0, 7))
def test_a_flipped_bit_is_noticed(model_path, place, bit):
    content = bytearray(model_path.read_bytes())
    content[place] ^= 1 << bit
    (path := model_path.with_name("damaged.esr")).write_bytes(content)
    with pytest.raises(esrjax.InputError, match=r"damaged\.esr"):
        esrjax.load(path)


def test_a_part_that_a_file_cannot_restore_is_refused(model, tmp_path):
    class Inverted(Gradients):
        def __call__(self, pixels):
            return super().__call__(255 - pixels)

    with pytest.raises(esrjax.InputError, match="Inverted cannot be saved"):
        esrjax.save(replace(model, channels=Inverted(3)), tmp_path / "m.esr")
    assert not list(tmp_path.iterdir())


def test_a_failed_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "m.esr").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match=r"m\.esr"):
        esrjax.save(model, path)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]
