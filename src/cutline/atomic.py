"""Writing a file whole or not at all."""

import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from cutline.errors import InputError

_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}


def replacing(path: str | os.PathLike[str]) -> AbstractContextManager[Path]:
    """Yield a draft file that takes the place of ``path`` only if the block finishes."""
    named = Path(path).absolute()
    if str(named) in _STANDARD_STREAMS:
        return _into_stream(_STANDARD_STREAMS[str(named)])
    if named.name.isdecimal() and named.parent.resolve() == Path("/dev/fd").resolve():
        return _into_stream(int(named.name))
    return _over_file(Path(path))


@contextmanager
def _into_stream(descriptor: int) -> Iterator[Path]:
    """Behind /dev/stdout may be a log that is being added to, and that must not be replaced."""
    with tempfile.TemporaryDirectory(prefix="cutline-") as folder:
        draft = Path(folder) / "draft"
        yield draft
        sys.stdout.flush()
        with draft.open("rb") as written, os.fdopen(descriptor, "wb", closefd=False) as stream:
            shutil.copyfileobj(written, stream)


@contextmanager
def _over_file(path: Path) -> Iterator[Path]:
    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file. Name a file.")
    if target.exists() and not (
        target.stat().st_mode & stat.S_IWUSR and os.access(target, os.W_OK)
    ):
        raise InputError(f"Cannot write {path}: it is read-only. Name another file.")
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        # What replaces a private file is private from its first byte.
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text atomically."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
