"""Whole processes beside their peers: `esrjax align` and `esrjax --help`."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
from common import Setup, caches_in, print_table, race, run_parts, shown_time
from dlib_peer import PUBLISHED

from esrjax.data.images import write_image
from esrjax.demonstration import portrait

_DLIB_SCRIPT = Path(__file__).with_name("dlib_script.py")
_ESRJAX = shutil.which("esrjax", path=Path(sys.executable).parent)


def _race(ours: list[object], theirs: list[object], rounds: int) -> tuple[list[str], list[int]]:
    """Two commands' times after a first run and their ratio, and the lines that each prints."""
    lines = {}
    with tempfile.TemporaryDirectory() as cache:

        def run(name: str, command: list[object]) -> None:
            done = subprocess.run(
                list(map(str, command)), env=caches_in(Path(cache)), capture_output=True, check=True
            )
            lines[name] = len(done.stdout.splitlines())

        times = race({"us": lambda: run("us", ours), "peer": lambda: run("peer", theirs)}, rounds)
    ratio = f"{times['peer'] / times['us']:.2f}×"
    return [*map(shown_time, times.values()), ratio], list(lines.values())


def align(setup: Setup) -> None:
    if not PUBLISHED.exists():
        sys.exit(f"{PUBLISHED} is missing. Install Debian's libdlib-data.")
    photos, rows = setup.faces("train").paths[:1000], []
    with tempfile.TemporaryDirectory() as scratch:
        write_image(usual := Path(scratch, "portrait.jpg"), portrait())
        write_image(large := Path(scratch, "large.jpg"), cv2.resize(portrait(), (4500, 5300)))
        # One doubling finds faces from 36 pixels, and we look from 22. In the large photo none
        # finds them from 72, and we look from 98.
        for name, paths, doublings, rounds, *options in (
            (f"{len(photos):,} photos of 300-W", photos, 1, 1),
            ("The same, both from 36 pixels", photos, 1, 1, "--smallest", 36),
            ("One of them", photos[:1], 1, 5),
            ("The demo's portrait", [usual], 1, 5),
            ("The portrait at 24 megapixels", [large], 0, 1),
        ):
            peer = [sys.executable, _DLIB_SCRIPT, PUBLISHED, doublings, *paths]
            times, faces = _race([_ESRJAX, "align", *options, *paths], peer, rounds)
            rows.append([name, *times, "{} and {}".format(*faces)])
    print_table(["", "`esrjax align`", "dlib", "Speed", "Faces found"], rows)


def usage(_: Setup) -> None:
    times, _ = _race([_ESRJAX, "--help"], [sys.executable, "-c", "import typer"], 21)
    print_table(["`esrjax --help`", "`import typer`", "Speed"], [times])


if __name__ == "__main__":
    run_parts(__doc__, align, usage)
