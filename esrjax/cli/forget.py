import esrjax
from esrjax.cli.common import GalleryPath, say, shown


def forget(gallery: GalleryPath, name: str) -> None:
    """Remove a person from a gallery, leaving no trace of them in the file."""
    esrjax.Gallery(gallery).forget(name)
    say(f"Forgot {shown(name)}.")
