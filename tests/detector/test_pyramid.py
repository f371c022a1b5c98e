import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from esrjax.detector.merging import FAINTEST, merged
from esrjax.detector.model import Search
from esrjax.geometry import frames
from esrjax.inference.pyramid import layout, octaves_for, painted, steps_for

sides = st.integers(1, 900)


@given(sides, sides, st.floats(16, 200))
def test_every_cell_of_every_level_is_read_once(height, width, smallest):
    steps = steps_for(smallest, 1000, 28)
    read = {s: np.zeros([int(np.ceil(n / s / 8)) + 2 for n in (height, width)]) for s in steps}
    for pieces in layout(height, width, steps):
        used = np.zeros((32, 32))
        for piece in pieces:
            rows, columns = piece.rows, piece.columns
            place = used[piece.top :, piece.left :][: rows.length, : columns.length]
            assert place.shape == (rows.length, columns.length) and not place.any()
            place += 1
            read[piece.step][
                tuple(
                    slice(run.start + run.first + 1, run.start + run.last + 1)
                    for run in (rows, columns)
                )
            ] += 1
    assert all((level == 1).all() for level in read.values())


def test_a_tile_shows_the_image_where_its_pieces_say():
    ramp = np.add.outer(np.arange(601) / 6, np.arange(803) / 6).round().astype(np.uint8)
    steps = steps_for(20, 200, 28)
    octaves = octaves_for(ramp, steps)
    for pieces in layout(*ramp.shape, steps):
        tile = painted(pieces, octaves)
        for piece in pieces:
            y, x = (4 * (cells.start + cells.stop) for cells in piece.own_cells)
            place = np.clip(piece.to_image @ (x, y, 1), 0, (802, 600))
            assert abs(tile[y, x] - place.sum() / 6) < 1.5


def test_guesses_at_one_object_merge_and_those_at_its_neighbour_do_not():
    thin = Search(36, 50, 200, 500, width=0.4)
    centres = np.array([100 + 100j, 102 + 100j, 100 + 140j, 130 + 100j])
    guesses = frames.frames_at(centres, np.array([100, 100, -100, 100]))
    scores, found = merged(np.array([3, 3, 2, 1.0]), guesses, thin)
    assert scores.tolist() == [(3 + 3 + 2 * FAINTEST) / 4, (1 + 3 * FAINTEST) / 4]
    np.testing.assert_allclose(found, frames.frames_at(np.array([101 + 100j, 130 + 100j]), 100))


def test_the_sizes_cover_both_another_resolution_and_a_wider_view():
    search = Search(36, smallest=100, largest=200, photo=500)
    assert search.sizes_in(500, 500) == (100, 200)
    assert search.sizes_in(250, 250) == (50, 200)
    assert search.sizes_in(1500, 1500) == (100, 600)
