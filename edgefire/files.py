"""Reading files within a limit, and writing them so that a failure never leaves half of one."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgefire.errors import InputError


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def check_size(path: Path, most_bytes: int) -> None:
    """Refuse a file that is larger, and a pipe or device, which may never end."""
    with _reading(path):
        status = path.stat()
    if status.st_size > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes >> 20} MiB.")
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"Cannot read {path}: it is not a plain file.")


def read_limited(path: Path, most_bytes: int) -> bytes:
    check_size(path, most_bytes)
    with _reading(path):
        return path.read_bytes()


def at_home(path: str | os.PathLike[str]) -> Path:
    """With `~` as a shell reads it: none has seen a config file, or `--out=~/flights`."""
    return Path(path if os.path.isfile(path) else os.path.expanduser(path))  # noqa: PTH111, PTH113


def prepare_folder(folder: Path) -> None:
    """Make a folder, and refuse one that cannot be written before any long work starts."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write in the folder {folder}: {error.strerror}.") from error


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path whose file replaces `target` only if the block succeeds."""
    scratch = target.with_name(f".{target.stem}.{os.getpid()}.partial{target.suffix}")
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a plain file. Name a file to write.")
    prepare_folder(target.parent)
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
