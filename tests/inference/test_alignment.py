import multiprocessing
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest

import esrjax
from tests.helpers import compilations, distance


def test_the_interfaces_agree(model, new_shapes):
    batch = esrjax.align_batch(model, new_shapes.images, new_shapes.boxes)
    for index in (0, 39):
        image, box = new_shapes.images[index], new_shapes.boxes[index]
        one, crop = esrjax.align(model, image, box), esrjax.crop(model, image, box)
        np.testing.assert_allclose(one.points, batch.points[index], atol=1e-3)
        assert one.confidence == pytest.approx(batch.confidence[index], abs=1e-4)
        assert distance(crop.to_image(esrjax.predict(model, crop.pixels).points), one.points) < 0.05


def test_several_starts_give_a_spread(model, new_shapes):
    result = esrjax.align(model, new_shapes.images[0], new_shapes.boxes[0], starts=5)
    assert result.spread.shape == (7,) and 0 < result.spread.mean() < 2


def test_threads_may_align_with_several_models_at_once(model, dense_model, new_shapes):
    jobs = [
        (each, image, box)
        for image, box in zip(new_shapes.images, new_shapes.boxes)
        for each in (model, dense_model)
    ]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: esrjax.align(*job).points, jobs))
    np.testing.assert_array_equal(together, [esrjax.align(*job).points for job in jobs])
    assert not np.array_equal(*together[:2])


def test_aligning_does_not_keep_a_model_alive(model, new_shapes):
    other = replace(model)
    esrjax.align(other, new_shapes.images[0], new_shapes.boxes[0])
    reference = weakref.ref(other)
    del other
    assert reference() is None


def test_new_sizes_and_models_compile_nothing(model, new_shapes):
    image, box = new_shapes.images[0], new_shapes.boxes[0]
    esrjax.align_batch(model, [image] * 33, [box] * 33)
    esrjax.align(model, image, box)
    other = replace(model, origin=replace(model.origin, terms="Other terms."))
    with compilations() as compiled:
        for count in (0, 1, 2, 7, 32, 70):
            images = [np.pad(image, (0, n)) for n in range(count)]
            assert esrjax.align_batch(other, images, [box] * count).points.shape == (count, 7, 2)
    assert not compiled


@pytest.mark.parametrize(
    "disguise",
    [
        lambda image: np.dstack([image] * 3),
        lambda image: np.dstack([image] * 4),
        lambda image: image[..., None],
        lambda image: image / 255,
        lambda image: image.astype(np.float32),
        lambda image: image.astype(np.int64),
        lambda image: image.astype(np.uint16) * 257,
        lambda image: (image * (4095 / 255)).round().astype(np.uint16),
        lambda image: np.repeat(image[::-1], 2, axis=1)[::-1, ::2],
        lambda image: np.asfortranarray(np.dstack([image] * 3))[..., ::-1],
    ],
)
def test_any_kind_of_array(model, new_shapes, disguise):
    image, box = new_shapes.images[0], new_shapes.boxes[0]
    expected = esrjax.crop(model, image, box).pixels
    np.testing.assert_array_equal(esrjax.crop(model, disguise(image), box).pixels, expected)


def test_dlib_rectangles(model, new_shapes):
    import dlib

    image = new_shapes.images[0]
    expected = esrjax.align(model, image, (19, 20, 77, 76)).points
    assert (esrjax.align(model, image, dlib.rectangle(19, 20, 77, 76)).points == expected).all()


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ((50, 50, 30, 30), r"inverted.*\(x, y, w, h\)"),
        ((10, 10, 10, 40), "empty"),
        ((0, 0, np.nan, 9), "not finite"),
        ((200, 0, 260, 60), "wholly outside the 96 × 96"),
        ((0.2, 0.2, 0.8, 0.8), "fractions"),
        ((1, 2, 3), "four numbers"),
    ],
)
def test_a_bad_box_is_explained(model, new_shapes, box, message):
    with pytest.raises(esrjax.InputError, match=message):
        esrjax.align(model, new_shapes.images[0], box)


def test_a_box_may_leave_the_image(model, new_shapes):
    image, box = new_shapes.images[0], new_shapes.boxes[0]
    result = esrjax.align(model, image[:, :72], box)
    assert distance(result.points, new_shapes.points[0]) < 3


@pytest.mark.parametrize("scale", [2, 3.3, 9, 21])
def test_a_large_object_is_reduced_without_aliasing_or_shift(model, scale):
    side = scale * model.framing.box_pixels
    size = int(2 * side)
    box = np.array([0.5, 0.5, 1.5, 1.5]) * side + 0.3
    stripes = np.tile(np.uint8([0, 255]), (size, size // 2))
    assert esrjax.crop(model, stripes, box).pixels.std() < 8

    spot = cv2.circle(
        np.zeros((size, size), np.uint8), (size // 2 + 5, size // 2), size // 10, 255, -1
    )
    crop = esrjax.crop(model, spot, box)
    moments = cv2.moments(crop.pixels)
    centre = crop.to_image([moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]])
    np.testing.assert_allclose(centre, (size // 2 + 5, size // 2), atol=0.05 * scale)


@pytest.mark.parametrize("starts", [99, 0, 2.5, "3"])
def test_a_bad_number_of_starts_is_explained(model, new_shapes, starts):
    with pytest.raises(esrjax.InputError, match="from 1 to 5"):
        esrjax.align_batch(model, new_shapes.images, new_shapes.boxes, starts=starts)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_crop_and_is_told_how_to_align(model_path, model, new_shapes):
    def child():
        loaded = esrjax.load(model_path)
        assert esrjax.crop(loaded, new_shapes.images[0], new_shapes.boxes[0]).pixels.any()
        with pytest.raises(esrjax.InputError, match="spawn"):
            esrjax.align_batch(model, new_shapes.images, new_shapes.boxes)

    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    process.join(20)
    process.kill()
    assert process.exitcode == 0
