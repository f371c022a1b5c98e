"""A gallery's SQLite file. Portraits are the source of truth; the rest is derived from them."""

import errno
import os
import secrets
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from esrjax._base.errors import InputError, blaming
from nmf import Factors

VERSION = 1
MAGIC = b"SQLite format 3\0"
_APPLICATION = int.from_bytes(b"esrj")
_PATIENCE_SECONDS = 600
# What is no fault of the gallery, by SQLite's primary result code.
_TROUBLES = {
    sqlite3.SQLITE_FULL: (errno.ENOSPC, "the disk is full, so nothing was changed"),
    sqlite3.SQLITE_IOERR: (errno.EIO, "the disk failed, or is full, so nothing was changed"),
    sqlite3.SQLITE_READONLY: (errno.EACCES, "the file or its folder is read-only"),
    sqlite3.SQLITE_CANTOPEN: (
        errno.EACCES,
        "there is no permission to open it, or to write beside it",
    ),
    sqlite3.SQLITE_BUSY: (errno.EBUSY, "another program keeps it locked"),
}
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
    "CREATE TABLE state (recipe TEXT NOT NULL, revision TEXT NOT NULL)",
    "INSERT INTO state VALUES ('', '')",
    """CREATE TABLE people (
        id INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, name BLOB NOT NULL, codes BLOB, bases BLOB
    )""",
    """CREATE TABLE faces (
        id INTEGER PRIMARY KEY,
        person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        photo TEXT NOT NULL, portrait BLOB NOT NULL, features BLOB,
        UNIQUE (person, photo)
    )""",
)


# Names are blobs, as SQLite's text cannot hold a NUL, or a file name that is not Unicode.
def _encoded(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def _decoded(name: bytes) -> str:
    return name.decode(errors="surrogatepass")


def _key(name: str) -> bytes:
    return _encoded(unicodedata.normalize("NFC", name))


def _plain(name: str) -> list[str]:
    return unicodedata.normalize("NFKC", name).casefold().split()


def _blob(array: np.ndarray) -> bytes:
    return array.astype("<f4").tobytes()


class Store:
    """The queries of one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def state(self) -> tuple[str, str]:
        """What the derived data was made by, and a token that every change replaces."""
        return self._run("SELECT recipe, revision FROM state").fetchone()

    def mark_changed(self, recipe: str) -> str:
        revision = secrets.token_hex(8)
        self._run("UPDATE state SET recipe = ?, revision = ?", (recipe, revision))
        return revision

    def counts(self) -> dict[str, int]:
        query = "SELECT name, count(*) FROM people JOIN faces ON person = people.id GROUP BY person"
        return {_decoded(name): count for name, count in self._run(query)}

    def spelling(self, name: str) -> str | None:
        """A person's name as it was first enrolled, whatever its case and spaces."""
        if row := self._run("SELECT name FROM people WHERE key = ?", (_key(name),)).fetchone():
            return _decoded(row[0])
        if len(namesakes := self.namesakes(name)) > 1:
            raise InputError(
                f"{name!r} could be {' or '.join(map(repr, namesakes))}. Type one exactly."
            )
        return namesakes[0] if namesakes else None

    def namesakes(self, name: str) -> list[str]:
        """The names that are written much like this one. A gallery of 0.1.0 may hold several."""
        names, plain = (
            (_decoded(row[0]) for row in self._run("SELECT name FROM people")),
            _plain(name),
        )
        return [other for other in names if _plain(other) == plain]

    def faces(self, name: str) -> dict[str, np.ndarray]:
        """A person's portraits by the fingerprint of their photo, oldest first."""
        query = """SELECT photo, portrait FROM people JOIN faces ON person = people.id
            WHERE key = ? ORDER BY faces.id"""
        portraits = {}
        for photo, png in self._run(query, (_key(name),)):
            portrait = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)
            if portrait is None:
                raise InputError(f"a portrait of {name!r} is damaged. Forget and enrol them again.")
            portraits[photo] = portrait
        return portraits

    def add_face(
        self, name: str, photo: str, portrait: np.ndarray, *, correct: bool = False
    ) -> bool:
        """False if the person has a face from that photo already, and it is not to be corrected."""
        self._run(
            "INSERT OR IGNORE INTO people (key, name) VALUES (?, ?)", (_key(name), _encoded(name))
        )
        values = {
            "person": self._person(name),
            "photo": photo,
            "png": cv2.imencode(".png", portrait)[1].tobytes(),
        }
        insert = (
            "INSERT OR IGNORE INTO faces (person, photo, portrait) VALUES (:person, :photo, :png)"
        )
        update = """UPDATE faces SET portrait = :png
            WHERE person = :person AND photo = :photo AND portrait != :png"""
        return bool(
            self._run(insert, values).rowcount or (correct and self._run(update, values).rowcount)
        )

    def _person(self, name: str) -> int:
        return self._run("SELECT id FROM people WHERE key = ?", (_key(name),)).fetchone()[0]

    def put_factors(self, name: str, factors: Factors) -> None:
        person = self._person(name)
        blobs = _blob(factors.codes), _blob(factors.bases)
        self._run("UPDATE people SET codes = ?, bases = ? WHERE id = ?", (*blobs, person))
        faces = self._run("SELECT id FROM faces WHERE person = ? ORDER BY id", (person,)).fetchall()
        for (face,), features in zip(faces, factors.samples, strict=True):
            self._run("UPDATE faces SET features = ? WHERE id = ?", (_blob(features), face))

    def factors(self) -> dict[str, Factors]:
        faces = self._run("SELECT person, features FROM faces ORDER BY person, id")
        people = self._run("SELECT name, codes, bases FROM people ORDER BY id")
        everyone = {}
        for (name, codes, bases), (_, rows) in zip(people, groupby(faces, lambda row: row[0])):
            samples = np.array([np.frombuffer(features, "<f4") for _, features in rows])
            everyone[_decoded(name)] = Factors(
                samples,
                np.frombuffer(codes, "<f4").reshape(len(samples), -1),
                np.frombuffer(bases, "<f4").reshape(-1, samples.shape[1]),
            )
        return everyone

    def remove(self, name: str) -> None:
        self._run("DELETE FROM people WHERE key = ?", (_key(name),))


@contextmanager
def _connection(path: Path) -> Iterator[sqlite3.Connection]:
    with blaming(path):
        if not path.is_file():
            raise InputError("there is no such gallery. Enrolling someone creates it.")
        try:
            # By its path, as SQLite takes no URI that names a host, which a Windows share's does.
            connection = sqlite3.connect(
                path.resolve(), timeout=_PATIENCE_SECONDS, isolation_level=None
            )
            with closing(connection):
                for setting in ("foreign_keys = ON", "secure_delete = ON", "temp_store = MEMORY"):
                    connection.execute(f"PRAGMA {setting}")
                yield connection
        except sqlite3.DatabaseError as error:
            if trouble := _TROUBLES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
                raise OSError(*trouble, str(path)) from None
            raise InputError(f"this cannot be used as a gallery: {error}.") from None


@contextmanager
def transaction(path: Path, *, write: bool = False, create: bool = False) -> Iterator[Store]:
    """All of the block's changes or none. Writers take turns."""
    if create and not path.exists():
        os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))
    with _connection(path) as connection:
        connection.execute("BEGIN IMMEDIATE" if write or create else "BEGIN")
        application, version, schema = (
            connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "schema_version")
        )
        if create and not (application or schema):
            path.chmod(0o600)
            for statement in _SCHEMA:
                connection.execute(statement)
        elif application != _APPLICATION:
            raise InputError("this is not an esrjax gallery.")
        elif version > VERSION:
            raise InputError(f"this gallery has the newer format {version}. Upgrade esrjax.")
        yield Store(connection)
        connection.execute("COMMIT")


def scrub(path: Path) -> None:
    """Rewrite the file. Deleting zeroes a row, but not the copies left by earlier page splits."""
    with _connection(path) as connection:
        connection.execute("VACUUM")
