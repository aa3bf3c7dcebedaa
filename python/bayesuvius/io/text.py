"""A file's text."""

from __future__ import annotations

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from itertools import islice

from bayesuvius import _core
from bayesuvius._runtime import require_memory
from bayesuvius.errors import FormatError

LARGEST_FILE = 1 << 30
_CHUNK, _CHUNKS_UNMEASURED = 1 << 20, 128
# The bytes, the text, and the numbers that a reader makes of it.
_COPIES = 6
# A declaration that can be read as ASCII is not in UTF-16, whatever it says.
_DECLARED = re.compile(
    rb"""<\?xml[^>]{0,99}encoding=["'](?!utf-?16)([\w-]+)""", re.IGNORECASE | re.ASCII
)


def read_text(path: str, encoding: str | None) -> str:
    """The text of a plain or gzipped file of up to `LARGEST_FILE` bytes."""
    with open(path, "rb") as file:
        _require_size(os.fstat(file.fileno()).st_size, path)
        data = b"".join(_chunks(file, path))
    # Browsers and archivers add and strip `.gz` at will, so the first bytes decide.
    if data.startswith(b"\x1f\x8b"):
        data = _unzipped(data, path)
    encoding = encoding or ((found := _DECLARED.match(data)) and found[1].decode()) or "utf-8"
    try:
        text = _core.decode(
            data, codecs.lookup(encoding).name.replace("_", "-").removesuffix("-sig")
        )
    except LookupError:
        text = None
    if text is None:
        raise FormatError(f"the encoding {encoding!r} is not supported", path)
    return text


def _unzipped(data: bytes, path: str) -> bytes:
    """A small file can hold any amount, so a long stream is measured before it is kept."""
    stream = gzip.GzipFile(fileobj=io.BytesIO(data))
    try:
        chunks = _chunks(stream, path)
        kept = list(islice(chunks, _CHUNKS_UNMEASURED))
        place = stream.tell()
        if sum(map(len, chunks)):
            stream.seek(place)
            kept.append(stream.read())
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise FormatError(f"the gzip data is truncated or damaged ({error})", path) from None
    return b"".join(kept)


def _chunks(stream: io.BufferedIOBase, path: str) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK):
        _require_size(size := size + len(chunk), path)
        yield chunk


def _require_size(size: int, path: str) -> None:
    if size > LARGEST_FILE:
        raise FormatError(f"the file holds more than the limit of {LARGEST_FILE:,} bytes", path)
    require_memory(f"{path}: reading its text", _COPIES * size)
