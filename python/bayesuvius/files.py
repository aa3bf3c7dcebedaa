"""Saving, so that a failure leaves the old file whole."""

from __future__ import annotations

import gzip
import os
import shutil
import tempfile
from pathlib import Path


class Saveable:
    """A model that has a file."""

    __slots__ = ()

    def save(self, path: str | os.PathLike[str], *, format: str | None = None) -> None:
        """Write it in the format of the extension. `.json` holds every model exactly."""
        from bayesuvius.io import save

        save(self, path, format=format)


def write_text(path: str, text: str, encoding: str = "utf-8") -> None:
    """`write_whole`, gzipped if the name ends in `.gz`."""
    data = text.encode(encoding)
    write_whole(path, gzip.compress(data, 6, mtime=0) if path.lower().endswith(".gz") else data)


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace a file, or the one that a link points to, in one step. It keeps its permissions."""
    if os.path.exists(path) and not os.path.isfile(path):
        # A pipe or a device must not be replaced by a file.
        Path(path).write_bytes(content)
        return
    target = Path(path).resolve()
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"cannot write {os.fsdecode(path)}: it is read-only")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {os.fsdecode(path)}: its folder does not exist")
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as folder:
        with open(draft := Path(folder, target.name), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
