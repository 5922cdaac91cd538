"""The lines of a text file, whatever its encoding, and gzipped or not."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from cutline.cli.files.limits import LONGEST_LINE
from cutline.errors import InputError, quoted

BLOCK_BYTES = 1 << 22
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@dataclass(frozen=True)
class TextFile:
    """A file and how to decode it. ``mark`` is its byte-order mark, if it has one."""

    path: Path
    name: str
    gzipped: bool
    encoding: str = "utf-8"
    mark: bytes = b""

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """The bytes after the mark."""
        try:
            with gzip.open(self.path) if self.gzipped else self.path.open("rb") as stream:
                stream.read(len(self.mark))
                yield cast(IO[bytes], stream)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(
                f"{self.name} is a truncated or damaged gzip file ({error}). Copy it again."
            ) from None

    def lines(self) -> Iterator[str]:
        """Each line with its own ending."""
        with (
            self.binary() as stream,
            io.TextIOWrapper(stream, self.encoding, newline="") as text,
        ):
            number = 0
            try:
                while line := text.readline(LONGEST_LINE + 1):
                    number += 1
                    if len(line) > LONGEST_LINE or "\0" in line:
                        raise self._unreadable(number, line)
                    yield line
            except UnicodeError:
                raise InputError(
                    f"{self.name} is not {self.encoding} text after line {number:,}: it is cut "
                    "short, or in another encoding. Name that with --encoding."
                ) from None

    def _unreadable(self, number: int, line: str) -> InputError:
        if "\0" in line:
            cause = "holds a NUL byte, so this is no text file or it is damaged"
        else:
            cause = f"is longer than {LONGEST_LINE >> 20} MB, the limit for a line"
        return InputError(f"Line {number:,} of {self.name} {cause}. Export the table again.")


def open_text(path: Path, name: str, encoding: str | None) -> TextFile:
    """Find the encoding: a mark, UTF-16's zero bytes, valid UTF-8, or else Windows-1252."""
    with path.open("rb") as raw:
        file = TextFile(path, name, gzipped=raw.read(2) == b"\x1f\x8b")
    with file.binary() as stream:
        head = stream.read(64)
    mark = next((mark for mark in _MARKS if head.startswith(mark)), b"")
    if mark:
        encoding = _MARKS[mark]
    elif encoding is not None:
        encoding = _known_encoding(encoding)
    elif max(head[0::2].count(0), head[1::2].count(0)) > len(head) / 4:
        encoding = "utf-16-le" if head[1::2].count(0) > head[0::2].count(0) else "utf-16-be"
    else:
        encoding = "utf-8" if _is_utf8(file) else "cp1252"
    return TextFile(path, name, file.gzipped, encoding, mark)


def _known_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"Unknown encoding {quoted(encoding)}. Try utf-8 or cp1252.") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def _is_utf8(file: TextFile) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    with file.binary() as stream:
        try:
            while block := stream.read(BLOCK_BYTES):
                decoder.decode(block)
                if b"\n" not in block and b"\r" not in block and stream.tell() > LONGEST_LINE:
                    return True  # Reading its lines will refuse it; there is no need to go on.
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return False
    return True
