"""The file: an uncompressed ZIP of `manifest.json` and one member for each array."""

import json
import os
import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fastreg.storage.atomic import replacing
from fastreg.storage.tree import Decoder, Encoder, NeedsArgumentError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
# Room for the names of several million columns. Parsed, it takes many times as much memory.
LARGEST_MANIFEST = 128 * 2**20


def write(value: object, path: str | os.PathLike[str]) -> None:
    encoder = Encoder()
    manifest = {"format": "fastreg", "version": FORMAT_VERSION, "content": encoder.encode(value)}
    text = json.dumps(manifest, allow_nan=False)
    _check_manifest_size(len(text))
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), text)
        for index, array in enumerate(encoder.arrays):
            with archive.open(f"arrays/{index}", "w", force_zip64=True) as member:
                member.write(array.reshape(-1).view(np.uint8).data)


def read(path: str | os.PathLike[str], given: Mapping[str, Any]) -> Any:
    name = repr(os.fspath(path))
    source = Path(path).expanduser()
    if source.exists() and not source.is_file():
        raise ValueError(f"cannot load {name}: it is not a regular file")
    with source.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            _check_sizes(archive, os.fstat(file.fileno()).st_size)
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] != "fastreg" or not manifest["version"] >= 1:
                raise ValueError("its manifest is of another format")
            if manifest["version"] <= FORMAT_VERSION:
                decoder = Decoder(partial(_read_array, archive), given)
                content = decoder.decode(manifest["content"])
        except NeedsArgumentError as error:
            raise ValueError(f"{name} {error}") from None
        except (MemoryError, ImportError):
            raise
        except Exception as error:
            raise ValueError(f"{name} is damaged, or was not saved by fastreg: {error}") from error
    if manifest["version"] > FORMAT_VERSION:
        raise ValueError(
            f"{name} has format version {manifest['version']}, from a newer fastreg; this one "
            f"reads up to version {FORMAT_VERSION}, so upgrade it"
        )
    if unused := sorted(given.keys() - decoder.used):
        raise TypeError(f"{name} does not need {unused[0]}= to be given again")
    return content


def _check_sizes(archive: zipfile.ZipFile, file_size: int) -> None:
    """So that loading takes no more memory than the file's size suggests."""
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it is compressed")
    if sum(max(member.file_size, member.compress_size) for member in members) > file_size:
        raise ValueError("it claims more content than it holds")
    _check_manifest_size(archive.getinfo(MANIFEST).file_size)


def _check_manifest_size(size: int) -> None:
    if size > LARGEST_MANIFEST:
        raise ValueError(
            f"its names and settings take {size:,} bytes; the limit is {LARGEST_MANIFEST:,}"
        )


def _read_array(archive: zipfile.ZipFile, index: int, n_bytes: int) -> bytes:
    member = archive.getinfo(f"arrays/{index}")
    if member.file_size != n_bytes:
        raise ValueError(f"array {index} has {member.file_size:,} bytes, not {n_bytes:,}")
    return archive.read(member)
