"""Cuts a text file into blocks of whole lines, in UTF-8."""

import bz2
import codecs
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from zlib_ng import gzip_ng, zlib_ng

BLOCK_BYTES = 8 << 20
LONGEST_ROW_BYTES = 64 << 20


def _only_member(file: Any) -> Any:
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if len(names) != 1:
        raise ValueError(f"the archive holds {len(names):,} files instead of one; unpack it")
    return archive.open(names[0])


def _through_arrow(codec: str) -> Callable[[Any], Any]:
    def unpack(file: Any) -> Any:
        import pyarrow as pa

        return pa.CompressedInputStream(file, codec)

    return unpack


# By the bytes that a file starts with.
UNPACKERS: dict[bytes | tuple[bytes, ...], Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip_ng.open,
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"PK\x03\x04": _only_member,
    b"\x28\xb5\x2f\xfd": _through_arrow("zstd"),
    b"\x04\x22\x4d\x18": _through_arrow("lz4"),
}


def _to_a_line_end(file: Any) -> int:
    """How much to read to stop just before a line break, which saves copying the block twice."""
    start = file.tell()
    if (left := file.seek(0, io.SEEK_END) - start) < BLOCK_BYTES:
        file.seek(start)
        return max(left, io.DEFAULT_BUFFER_SIZE)
    file.seek(start + BLOCK_BYTES)
    rest_of_line = file.readline(BLOCK_BYTES)
    file.seek(start)
    return BLOCK_BYTES + len(rest_of_line) - 1


def read_chunks(file: Any, encoding: str | None) -> Iterator[bytes]:
    """Bytes of UTF-8, unpacked if need be."""
    try:
        start = file.peek(8)[:8] if hasattr(file, "peek") else b""
        if start.startswith((b"PAR1", b"ARROW1")):
            raise ValueError("an open file or a pipe must hold CSV; give Parquet or Arrow by path")
        n_bytes = BLOCK_BYTES
        for signature, unpack in UNPACKERS.items():
            if start.startswith(signature):
                # Unpacking is the slower stage, so parsing should start early.
                file, n_bytes = unpack(file), BLOCK_BYTES // 4
        is_plain = isinstance(file, io.BufferedReader) and file.seekable()
        chunks = iter(
            lambda: file.read(_to_a_line_end(file) if is_plain else n_bytes) or None, None
        )
        for chunk in codecs.iterdecode(chunks, encoding) if encoding else chunks:
            yield chunk.encode() if isinstance(chunk, str) else chunk
    except (lzma.LZMAError, zipfile.BadZipFile, zlib.error, zlib_ng.error) as error:  # type: ignore[misc]
        raise ValueError(f"the compressed data is damaged: {error}") from None
    except UnicodeError:
        raise not_text(encoding) from None


def not_text(encoding: str | None) -> ValueError:
    return ValueError(
        f"this is not {encoding or 'UTF-8'} text; if it is in another encoding, pass that, such as "
        'encoding="cp1252" or encoding="utf-16"'
    )


def has_quoted_fields(data: bytes, separator: bytes) -> bool:
    """If not, any quotation mark is text, as in `5" pipe`."""
    first, starts = data.find(b'"'), (b"\n", separator, separator + b" ")
    return first >= 0 and (
        data.endswith(starts, 0, first) or any(start + b'"' in data for start in starts)
    )


def count(data: bytes, character: str, end: int = -1) -> int:
    """Several times faster than `bytes.count`, and lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord(character)))


def _last_line_end(data: bytes, is_quoted: bool, ends_a_line: bool) -> int:
    """The last line break outside quotes, in data that starts with one."""
    end = len(data) if ends_a_line else data.rfind(b"\n")
    n_quotes = count(data, '"', end) if is_quoted else 0
    while n_quotes % 2:
        earlier = data.rfind(b"\n", 0, data.rfind(b'"', 0, end))
        n_quotes -= data.count(b'"', earlier, end)
        end = earlier
    return end


def whole_lines(
    data: bytes, chunks: Iterator[bytes], is_quoted: Callable[[bytes], bool], fewest_bytes: int
) -> Iterator[bytes]:
    """Blocks of `data`, then the chunks. Like `data`, each starts with a line break.

    That keeps polars from taking a row for the signature of a compressed file.
    """
    held = [data]
    for chunk in chunks:
        if sum(map(len, held)) >= fewest_bytes:
            data = b"".join(held)
            if end := _last_line_end(data, is_quoted(data), chunk.startswith(b"\n")):
                yield data[:end]
            elif len(data) > fewest_bytes + LONGEST_ROW_BYTES:
                raise ValueError(
                    f"a row is longer than {LONGEST_ROW_BYTES >> 20} MB; "
                    "is a quotation mark unclosed?"
                )
            held = [data[end:]] if end < len(data) else []
        held.append(chunk)
    held[-1] = held[-1].rstrip(b"\r\n")  # spares a copy of them all
    if last := b"".join(held).rstrip(b"\r\n"):
        yield last
