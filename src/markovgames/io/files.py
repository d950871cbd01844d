"""Write a file all at once or not at all, and read and write our own `.npz` files."""

import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from markovgames.errors import GameError
from markovgames.model import limits

AnyPath = str | os.PathLike[str]


@contextmanager
def atomic_write(path: AnyPath, keep: bool = True) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only once it is whole, and only if `keep`."""
    target = Path(os.path.realpath(path))
    scratch = target.parent / f".{secrets.token_hex(6)}.part"
    try:
        if target.exists() and not target.is_file():
            raise OSError(0, "it is a folder" if target.is_dir() else "it is not a regular file")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(0, "it is read-only")
        file = scratch.open("xb")
        try:
            with file:
                if target.exists():  # A private file stays private.
                    shutil.copymode(target, scratch)
                yield file
                file.flush()
                os.fsync(file.fileno())
            if keep:
                scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise GameError(f"Cannot write {path}: {error.strerror or error}.") from error


def require_writable(path: AnyPath) -> None:
    """Find out now, not after a long run, that `path` cannot be written."""
    with atomic_write(path, keep=False) as file:
        file.write(b"\0")


def write_archive(
    path: AnyPath, kind: str, version: int, header: dict[str, Any], arrays: dict[str, Any]
) -> None:
    text = json.dumps({"kind": kind, **header}).encode()
    with atomic_write(path) as file:
        np.savez(
            file,
            allow_pickle=False,
            format_version=version,
            header=np.frombuffer(text, np.uint8),
            **arrays,
        )


@contextmanager
def read_archive(path: AnyPath, kind: str, version: int) -> Iterator[tuple[dict[str, Any], Any]]:
    """The header and the arrays. A fault in them, here or in the caller's block, names the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            limits.require_memory(
                sum(part.file_size for part in archive.infolist()), f"The file {path}"
            )
        with np.load(path, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["kind"] != kind:
                raise GameError(f"{path} holds a {header['kind']}, not a {kind}.")
            if (found := int(arrays["format_version"])) > version:
                raise GameError(
                    f"{path} has format version {found}; upgrade markovgames to open it."
                )
            yield header, arrays
    except GameError:
        raise
    except OSError as error:
        raise GameError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (
        ValueError,
        LookupError,
        TypeError,
        EOFError,
        MemoryError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise GameError(f"{path} is damaged, or is not a markovgames {kind}: {error}") from error


def stored(arrays: Any, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
    """An array that has the type and the shape that kernels will trust. None is any length."""
    array = arrays[name]
    fits = len(shape) == array.ndim and all(
        n in (None, m) for n, m in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not fits:
        raise ValueError(f"`{name}` is {array.dtype} of shape {array.shape}")
    return np.ascontiguousarray(array)


def require(holds: Any, what: str) -> None:
    if not np.all(holds):
        raise ValueError(f"its {what} do not fit together")
