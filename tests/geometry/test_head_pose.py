import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import esrjax
from esrjax.geometry.head_pose import mean_face

ANGLES = st.floats(-60, 60)


@given(ANGLES, ANGLES, ANGLES)
def test_a_turned_head_gives_its_angles(yaw, pitch, roll):
    head = Rotation.from_euler("xyz", [-pitch, yaw, roll], degrees=True).apply(mean_face())
    points = 80 * head[:, :2] + (300, 200)
    points[:9] = np.nan
    np.testing.assert_allclose(esrjax.head_pose(points), (yaw, pitch, roll), atol=1e-6)


def test_the_signs_are_as_documented():
    def pose(nose):
        return esrjax.head_pose(mean_face()[:, :2] - 0.3 * mean_face()[:, 2:] * nose)

    assert pose((-1, 0))[0] > 10 and pose((0, -1))[1] > 10
    assert esrjax.head_pose(mean_face()[:, :2] @ [[1, 0.3], [-0.3, 1]])[2] > 10


def test_other_shapes_are_refused():
    with pytest.raises(esrjax.InputError, match="68"):
        esrjax.head_pose(np.zeros((7, 2)))
