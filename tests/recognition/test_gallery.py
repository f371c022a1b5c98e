import json
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest

import esrjax
from esrjax.data.images import write_image
from esrjax.recognition.naming import people_of


@pytest.fixture(scope="module")
def face(photo):
    return cv2.resize(photo[60:440, 100:440], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def retakes(face):
    return [face, (255 * (face / 255) ** 0.8).astype(np.uint8)[4:], face[:, 5:]]


@pytest.fixture(scope="module")
def stranger(face):
    """A drawn face."""
    canvas = np.full(face.shape[:2], 90, np.uint8)
    cv2.ellipse(canvas, (85, 95), (48, 62), 0, 0, 360, 200, -1)
    for x in (64, 106):
        cv2.ellipse(canvas, (x, 82), (10, 4), 0, 0, 360, 40, -1)
        cv2.line(canvas, (x - 12, 70), (x + 12, 70), 70, 3)
    cv2.ellipse(canvas, (85, 108), (9, 3), 0, 0, 360, 110, -1)
    cv2.ellipse(canvas, (85, 128), (18, 4), 0, 0, 360, 80, -1)
    return np.dstack([cv2.GaussianBlur(canvas, (0, 0), 1.5)] * 3)


@pytest.fixture
def gallery(tmp_path, retakes):
    gallery = esrjax.Gallery(tmp_path / "people.db")
    gallery.enroll("Grace", retakes[:2])
    return gallery


def query(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def test_a_member_is_named_and_a_stranger_is_not(gallery, retakes, stranger):
    assert [found.name for found in esrjax.Gallery(gallery.path).identify(retakes[2])] == ["Grace"]
    assert [(found.name, found.nearest) for found in gallery.identify(stranger)] == [
        (None, "Grace")
    ]
    assert stat.S_IMODE(gallery.path.stat().st_mode) == 0o600


def test_the_same_photo_counts_once(gallery, retakes):
    done = gallery.enroll("Grace", [retakes[0], retakes[2], retakes[2].copy()])
    assert (done.added, done.repeated, gallery.people()) == (1, 2, {"Grace": 3})


def test_a_bystander_is_never_stored(gallery, face, stranger):
    group = np.hstack([stranger, face])
    with pytest.raises(esrjax.InputError, match="which of 2 faces"):
        gallery.enroll("Somebody", group)
    assert gallery.enroll("Grace", group).added == 1
    assert gallery.identify(stranger)[0].name is None
    gallery.enroll("Doodle", group, boxes=[(35, 45, 135, 155)])
    assert {found.name for found in gallery.identify(group)} == {"Grace", "Doodle"}


def test_a_box_corrects_the_face_taken_from_a_photo(gallery, face, stranger):
    group = np.hstack([stranger, face])
    gallery.enroll("Grace", group, boxes=[(35, 45, 135, 155)])
    assert gallery.enroll("Grace", group, boxes=[(205, 45, 305, 145)]).added == 1
    assert gallery.people() == {"Grace": 3} and gallery.identify(stranger)[0].name is None


@pytest.mark.parametrize("name", ["'; DROP TABLE people; --", "a\0b\n", "李\udcff", "007"])
def test_names_are_any_text(gallery, stranger, name):
    gallery.enroll(name, stranger)
    assert esrjax.Gallery(gallery.path).identify(stranger)[0].name == name
    gallery.forget(name)
    assert gallery.people() == {"Grace": 2}


def test_forgetting_leaves_no_trace(gallery, stranger):
    gallery.enroll("Jose\u0301 Doodle", stranger)
    traces = [b"Doodle"]
    for row in query(
        gallery.path, "SELECT * FROM faces, people WHERE person = people.id AND person = 2"
    ):
        traces += [blob[60:100] for blob in row if isinstance(blob, bytes) and len(blob) > 100]
        traces.append(row[2].encode())
    assert len(traces) == 5 and all(trace in gallery.path.read_bytes() for trace in traces)
    gallery.forget("Jos\u00e9 Doodle")
    assert not any(trace in gallery.path.read_bytes() for trace in traces)
    assert list(gallery.path.parent.iterdir()) == [gallery.path]
    assert gallery.identify(stranger)[0].nearest == "Grace"


def test_another_model_rebuilds_from_the_portraits(gallery, faces, retakes):
    before = query(gallery.path, "SELECT portrait, features FROM faces")
    small, _ = esrjax.compress(faces, "pca", rank=16, bits=3, key=jax.random.key(0))
    assert esrjax.Gallery(gallery.path, small).identify(retakes[2])[0].name == "Grace"
    after = query(gallery.path, "SELECT portrait, features FROM faces")
    assert before[0][0] == after[0][0] and before[0][1] != after[0][1]


WRITER = """
import os, sys, esrjax
from esrjax.recognition.store import Store
from esrjax.demonstration import portrait
gallery, face = esrjax.Gallery(sys.argv[1]), portrait()[120:350, 150:380]
for n in range(8):
    if n == 7:
        Store.mark_changed = lambda *_: os._exit(9)
    gallery.enroll(f"{sys.argv[2]}{n}", face, cropped=True)
"""


def test_two_writers_killed_in_mid_write_lose_nothing_confirmed(tmp_path):
    path = tmp_path / "people.db"
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, path, prefix]) for prefix in "ab"]
    assert [writer.wait() for writer in writers] == [9, 9]
    assert set(esrjax.Gallery(path).roster().factors) == {f"{p}{n}" for p in "ab" for n in range(7)}


def test_other_files_are_refused_and_left_alone(gallery, face, tmp_path):
    (tmp_path / "notes.txt").write_text("precious " * 30)
    query(tmp_path / "other.db", "CREATE TABLE t (x)")
    query(gallery.path, "PRAGMA user_version = 2")
    for name, reason in {
        "notes.txt": "cannot be used",
        "other.db": "not an esrjax",
        "people.db": "newer",
    }.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(esrjax.InputError, match=reason):
            esrjax.Gallery(tmp_path / name).enroll("Grace", face)
        assert (tmp_path / name).read_bytes() == before


def test_the_commands(run, face, stranger, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    write_image(photos / "Grace_Hopper_1.png", face)
    write_image(photos / "doodle.png", stranger)
    path = tmp_path / "people.db"
    for arguments in (("identify", path, photos), ("forget", path, "x"), ("enroll", path, photos)):
        assert run(*arguments)[0] == 1 and not path.exists()
    assert run("enroll", path, photos, "--names-from", "file")[0] == 0
    _, out, _ = run("identify", path, photos, "--json")
    assert [json.loads(line)["name"] for line in out.splitlines()] == ["Grace Hopper", "doodle"]
    assert "doodle: 1" in run("info", path, "--draw", tmp_path / "bases.png")[1]
    assert len(esrjax.read_image(tmp_path / "bases.png")) == 2 * 50
    assert [run("forget", path, "doodle")[0] for _ in range(2)] == [0, 1]


def test_names_from_paths():
    sure = ["Ada L/ada_1.jpg", "Ada L/IMG_0042.jpg", "Ada L/3.pgm", "Ada L/beach.jpg", "Bo/a.jpg"]
    assert [len(own) for own in people_of(list(map(Path, sure)), None).values()] == [4, 1]
    for doubtful in (
        ["team/alice.jpg", "team/bob.jpg"],
        ["al and bo/al.jpg", "al and bo/bo.jpg"],
        ["a/new/1.jpg", "b/new/1.jpg"],
    ):
        with pytest.raises(esrjax.InputError, match="--names-from"):
            people_of(list(map(Path, doubtful)), None)


def files(root, image, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        write_image(root / name, image)


@pytest.mark.parametrize(
    "names",
    [["2019/1.png", "holiday/1.png"], ["1.png", "rome/1.png"], ["rome/1.png", "oslo/1.png"]],
)
def test_albums_are_not_taken_for_people(run, face, tmp_path, names):
    files(tmp_path / "ada", face, *names)
    arguments = "enroll", tmp_path / "g.db", tmp_path / "ada"
    status, _, err = run(*arguments)
    assert status == 1 and "top-folder" in err and not (tmp_path / "g.db").exists()
    assert run(*arguments, "--names-from", "top-folder")[0] == 0
    assert list(esrjax.Gallery(tmp_path / "g.db").people()) == ["ada"]


def test_subfolders_of_unlike_faces_are_people(run, face, stranger, tmp_path):
    files(tmp_path / "club", face, "grace/1.png")
    files(tmp_path / "club", stranger, "doodle/1.png")
    assert run("enroll", tmp_path / "g.db", tmp_path / "club")[0] == 1  # Too few to tell.
    files(tmp_path / "club", face[2:], "grace/2.png")
    files(tmp_path / "club", stranger[2:], "doodle/2.png")
    assert run("enroll", tmp_path / "g.db", tmp_path / "club")[0] == 0
    assert set(esrjax.Gallery(tmp_path / "g.db").people()) == {"grace", "doodle"}


@pytest.mark.parametrize(
    "names", ["employee_1001 employee_1002", "student-1 student-2", "acme_4711"]
)
def test_numbers_that_may_be_part_of_a_name(names):
    photos = [Path(f"{name}.jpg") for name in names.split()]
    with pytest.raises(esrjax.InputError, match="file-with-number"):
        people_of(photos, "file")
    assert len(people_of(photos, "file-with-number")) == len(photos)
    assert len(people_of(photos, "file-without-number")) == 1


def test_a_folder_of_unlike_faces_is_not_one_person():
    photos = [Path(f"new/{number}.jpg") for number in range(4)]
    assert list(people_of(photos, None, likeness=lambda _: 0.95)) == ["new"]
    with pytest.raises(esrjax.InputError, match="several people"):
        people_of(photos, None, likeness=lambda _: 0.5)


def test_case_and_spaces_make_no_new_person(gallery, retakes, caplog):
    gallery.enroll(" GRACE ", retakes[2])
    assert gallery.people() == {"Grace": 3} and "taken to be 'Grace'" in caplog.text
    gallery.forget("grace")
    assert not gallery.people()


def test_namesakes_that_are_stored_apart_stay_apart(gallery, stranger, caplog):
    gallery.enroll("Doodle", stranger)
    query(
        gallery.path,
        "UPDATE people SET key = CAST('grace' AS BLOB), name = CAST('grace' AS BLOB) WHERE id = 2",
    )
    with pytest.raises(esrjax.InputError, match="'Grace' or 'grace'"):
        gallery.forget("GRACE")
    gallery.forget("grace")
    assert gallery.people() == {"Grace": 2} and "'Grace' is enrolled too" in caplog.text


@pytest.mark.parametrize("how", [{"cropped": True}, {"boxes": [(10, 10, 80, 80)]}])
def test_an_image_without_a_face_is_not_enrolled(gallery, how):
    noise = np.random.default_rng(0).integers(0, 256, (90, 90), np.uint8)
    for image in (0 * noise, noise // 64, noise):
        with pytest.raises(esrjax.InputError, match="no face"):
            gallery.enroll("Nobody", image, **how)


@pytest.mark.parametrize(
    ("pragma", "cause"), [("max_page_count = 1", "full"), ("query_only = ON", "read-only")]
)
def test_a_disk_that_takes_no_more_is_named(
    gallery, faces, retakes, stranger, monkeypatch, pragma, cause
):
    class Hampered(sqlite3.Connection):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.execute(f"PRAGMA {pragma}")

    query(gallery.path, "UPDATE state SET recipe = 'of an earlier release'")
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Hampered))
    with pytest.raises(OSError, match=cause):
        gallery.enroll("Doodle", [stranger, *retakes])
    assert esrjax.Gallery(gallery.path).identify(retakes[2])[0].name == "Grace"


def test_features(face):
    grey = face[None, :112, :92, 1]
    features = esrjax.face_features(np.concatenate([grey, grey[..., ::-1], grey / 2, 0 * grey]))
    assert features.min() >= 0 and np.isfinite(features).all()
    np.testing.assert_allclose(features[1:3], features[[0, 0]], atol=0.01)
    wavelets = esrjax.face_features(grey, "wavelets")
    assert wavelets.shape == (1, 28 * 23) and wavelets.min() >= 0
    assert wavelets.mean() == pytest.approx(4 * grey.mean(), rel=0.1)
