"""Writing files whole or not at all, and never over a command's own inputs."""

import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from cutline.errors import InputError

_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}


@dataclass
class _Transaction:
    """The outputs that were announced, and the finished draft of each that was written.

    ``versions`` has the inputs that must not change meanwhile, as they were before they were read.
    """

    outputs: list[Path] = field(default_factory=list)
    drafts: dict[Path, Path] = field(default_factory=dict)
    versions: dict[Path, tuple[int, ...] | None] = field(default_factory=dict)
    scratch: ExitStack = field(default_factory=ExitStack)


_CURRENT: ContextVar[_Transaction | None] = ContextVar("transaction", default=None)


@contextmanager
def transaction() -> Iterator[None]:
    """Files that are written in this block stay drafts until `commit`, and else are deleted."""
    current = _Transaction()
    token = _CURRENT.set(current)
    try:
        with current.scratch:
            yield
    finally:
        _CURRENT.reset(token)


def will_write(path: Path) -> None:
    """Announce an output, so that a clash with another file is refused before any work."""
    if _descriptor(path) is None:
        _require_writable(path)
    if current := _CURRENT.get():
        _require_own_file(path, current.outputs)
        current.outputs.append(path)


def will_read(path: Path) -> None:
    """Every reader calls this, so that no output can replace an input."""
    current = _CURRENT.get()
    for output in current.outputs if current else ():
        if _descriptor(output) is None and _are_one_file(path, output):
            raise InputError(f"{output} is one of the inputs. Write to another file.")
        if path.resolve() in output.resolve().parents:
            raise InputError(
                f"Whatever is in {path} is one of the inputs. Write {output.name} elsewhere."
            )


def will_build_on(path: Path) -> None:
    """Announce an input whose content goes into an output. Call this before reading it."""
    if current := _CURRENT.get():
        current.versions[path] = _version(path)


def require_unchanged() -> None:
    """What was made from a file's older content would lose, or mismatch, whatever is new in it."""
    current = _CURRENT.get()
    for path, version in current.versions.items() if current else ():
        if _version(path) != version:
            raise InputError(
                f"{path} changed while this command ran, so no file was written. Run it again once "
                "nothing else is writing there."
            )


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft that takes the place of ``path``: at the block's end, or else at `commit`."""
    current = _CURRENT.get()
    if current is None:
        with transaction():
            with replacing(path) as draft:
                yield draft
            commit()
        return
    target = Path(path)
    _require_own_file(target, list(current.drafts))
    draft = _new_draft(target, current.scratch)
    yield draft
    with draft.open("rb+") as written:
        os.fsync(written.fileno())
    current.drafts[target] = draft


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text atomically."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def commit() -> None:
    """Put every draft in its place. If one fails, the earlier ones are undone."""
    current = _CURRENT.get()
    assert current is not None
    # A stream cannot be undone, so streams go last.
    waiting = sorted(current.drafts, key=lambda path: _descriptor(path) is not None)
    with ExitStack() as undo:
        for path in waiting:
            draft = current.drafts.pop(path)
            if (descriptor := _descriptor(path)) is not None:
                require_unchanged()
                _copy_to_stream(draft, descriptor)
                continue
            target = path.resolve()
            backup = None
            if target.exists():
                shutil.copymode(target, draft)
                if current.drafts:
                    backup = Path(shutil.copy2(target, _new_draft(path, current.scratch)))
            require_unchanged()
            draft.replace(target)
            # From here on, a change to an input may be this command's own.
            current.versions.clear()
            if backup:
                undo.callback(backup.replace, target)
            elif current.drafts:
                undo.callback(target.unlink)
        undo.pop_all()


def _descriptor(path: Path) -> int | None:
    """Behind /dev/stdout may be a log that is being added to, and that must not be replaced."""
    named = path.absolute()
    if named.name.isdecimal() and named.parent.resolve() == Path("/dev/fd").resolve():
        return int(named.name)
    return _STANDARD_STREAMS.get(str(named))


def _copy_to_stream(draft: Path, descriptor: int) -> None:
    sys.stdout.flush()
    with draft.open("rb") as written, os.fdopen(descriptor, "wb", closefd=False) as stream:
        shutil.copyfileobj(written, stream)


def _new_draft(path: Path, scratch: ExitStack) -> Path:
    if _descriptor(path) is not None:
        return Path(scratch.enter_context(tempfile.TemporaryDirectory(prefix="cutline-")), "draft")
    _require_writable(path)
    target = path.resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    # First, so that no signal can fall between making the draft and planning its removal.
    scratch.callback(draft.unlink, missing_ok=True)
    # What replaces a private file is private from its first byte.
    draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    return draft


def _require_writable(path: Path) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        path.stat()  # A loop of links fails here, with the system's own message.
    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if not target.exists():
        return
    if not target.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file. Name a file.")
    if not (target.stat().st_mode & stat.S_IWUSR and os.access(target, os.W_OK)):
        raise InputError(f"Cannot write {path}: it is read-only. Name another file.")


def _require_own_file(path: Path, outputs: list[Path]) -> None:
    if any(_are_one_file(path, other) for other in outputs):
        raise InputError(f"Two outputs name the same file, {path}. Give each its own.")


def _are_one_file(first: Path, second: Path) -> bool:
    """Through symbolic and hard links too."""
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()
