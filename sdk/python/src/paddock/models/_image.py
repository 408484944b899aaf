"""The PNG images that cells display."""

import os
from pathlib import Path


class Image(bytes):
    """The bytes of a PNG. A notebook displays them as a picture."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the image to a local file."""
        Path(path).write_bytes(self)

    def __repr__(self) -> str:
        return f"<Image: PNG, {len(self)} bytes>"

    def _repr_png_(self) -> bytes:
        return bytes(self)
