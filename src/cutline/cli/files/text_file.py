"""The lines of a text file, whatever its encoding, and compressed or not."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, cast

import chardet

from cutline.cli.files.limits import LONGEST_LINE
from cutline.cli.files.signatures import Signature, signature_of
from cutline.cli.printing import say
from cutline.errors import InputError
from cutline.messages import quoted

# Accents may first appear far down a file, so much of it is looked at.
DETECTION_BYTES = 64 * 2**20
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
MARKED_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")


@dataclass(frozen=True)
class TextFile:
    """A file and how to decode it."""

    path: Path
    name: str
    compression: Signature | None
    encoding: str = "utf-8"

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """The bytes, unpacked."""
        try:
            with unpacked(self.path, self.compression) as stream:
                yield stream
        except (EOFError, OSError, zlib.error) as error:
            if getattr(error, "errno", None):
                raise
            fault = f"{self.name} is a truncated or damaged {self.compression} file ({error})."
            raise InputError(f"{fault} Copy it again.") from None

    def read(self, characters: int = -1) -> str:
        """The text, or its start."""
        with self._decoded() as text:
            return text.read(characters)

    def lines(self) -> Iterator[str]:
        """Each line with its own ending."""
        with self._decoded() as text:
            for number, line in enumerate(iter(partial(text.readline, LONGEST_LINE + 1), ""), 1):
                if len(line) > LONGEST_LINE or "\0" in line:
                    raise self._unreadable(number, line)
                yield line

    @contextmanager
    def _decoded(self) -> Iterator[IO[str]]:
        try:
            with (
                self.binary() as stream,
                io.TextIOWrapper(stream, self.encoding, newline="") as text,
            ):
                yield text
        except UnicodeError:
            raise InputError(
                f"{self.name} is a binary file that Cutline does not read, or is text that is cut "
                "short or in another encoding. Export it as CSV in UTF-8, or name its --encoding."
            ) from None

    def _unreadable(self, number: int, line: str) -> InputError:
        if "\0" in line:
            cause = "holds a NUL byte, so this is no text file or it is damaged"
        else:
            cause = f"is longer than {LONGEST_LINE >> 20} MB, the limit for a line"
        return InputError(f"Line {number:,} of {self.name} {cause}. Export the table again.")


def unpacked(path: Path, compression: Signature | None) -> IO[bytes]:
    if compression == "zstd":
        import pyarrow

        return io.BufferedReader(pyarrow.input_stream(path, compression))
    return cast(IO[bytes], gzip.open(path)) if compression else path.open("rb")


def open_text(path: Path, name: str, named_encoding: str | None) -> TextFile:
    """A file, in the encoding that the user named or else in the one that chardet finds."""
    file = TextFile(path, name, signature_of(path, name))
    with file.binary() as stream:
        head = stream.read(DETECTION_BYTES)
    encoding = chardet.detect(
        head, max_bytes=DETECTION_BYTES, include_encodings=ENCODINGS, compat_names=False
    )["encoding"]
    # A byte-order mark is the file's own word, and outranks the user's.
    if named_encoding is not None and encoding not in MARKED_ENCODINGS:
        return replace(file, encoding=_known_encoding(named_encoding))
    if encoding == "cp1252":
        say(
            f"Reading {name} as Windows-1252, since it is not all UTF-8. If its accents come out "
            "wrong, save all of it as UTF-8, or name its --encoding."
        )
    return file if encoding in (None, "ascii") else replace(file, encoding=str(encoding))


def _known_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"Unknown encoding {quoted(encoding)}. Try utf-8 or cp1252.") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")
