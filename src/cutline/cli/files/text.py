"""A file's bytes and lines: its kind, its compression, its encoding, and limits on its size."""

import codecs
import io
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Literal, TypeAlias

import polars as pl

from cutline.errors import InputError
from cutline.messages import quoted

LONGEST_LINE = 16 * 2**20
MAX_COLUMNS = 100_000

Signature: TypeAlias = Literal["parquet", "arrow file", "arrow stream", "xlsx", "gzip", "zstd"]

_READ: dict[bytes, Signature] = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow file",
    b"\xff\xff\xff\xff": "arrow stream",
    b"PK\x03\x04": "xlsx",
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
}
_EXPORT = "Export the table as CSV or Parquet."
_NOT_READ = {
    b"\x93NUMPY": (
        "a NumPy array (.npy)",
        "Pass numpy.load(FILE) to Cutline in Python, or save it as text: "
        'numpy.savetxt("scores.csv", numpy.load(FILE), delimiter=",", header="label,score")',
    ),
    b"\xd0\xcf\x11\xe0": ("an old or encrypted Excel file", "Save it as plain xlsx or CSV."),
    b"\x80\x04\x95": ("a Python pickle", _EXPORT),
    b"\x80\x05\x95": ("a Python pickle", _EXPORT),
    b"\x89HDF": ("an HDF5 file", _EXPORT),
    b"SQLite format 3": ("a SQLite database", _EXPORT),
    b"Obj\x01": ("an Avro file", "Convert it: polars.read_avro(FILE).write_parquet(OTHER)"),
    b"ORC\n": ("an ORC file", _EXPORT),
    b"\xfd7zXZ": ("compressed with xz", "Unpack it with unxz."),
    b"BZh91AY": ("compressed with bzip2", "Unpack it with bunzip2."),
}

MARKED_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")

# What stands for a byte that could not be decoded.
UNDECODED = "\ufffd"
BATCH_CELLS = 500_000


def signature_of(path: Path, name: str) -> Signature | None:
    """None for plain text. A format that Cutline does not read is refused by its name."""
    with path.open("rb") as file:
        start = file.read(16)
    for magic, (kind, remedy) in _NOT_READ.items():
        if start.startswith(magic):
            raise InputError(f"{name} is {kind}, which Cutline does not read. {remedy}")
    return next((kind for magic, kind in _READ.items() if start.startswith(magic)), None)


@dataclass(frozen=True)
class TextFile:
    """A file and how to decode it. ``errors`` is Python's handler for bytes that do not decode."""

    path: Path
    name: str
    compression: Signature | None
    encoding: str
    errors: str = "strict"

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """The bytes, unpacked."""
        try:
            with self._unpacked() as stream:
                yield stream
        except OSError as error:
            if error.errno:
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
                    self.require_decodable()
                    raise InputError(
                        f"Line {number:,} of {self.name} holds a NUL byte, or is over "
                        f"{LONGEST_LINE >> 20} MB, the limit for a line. Export the table again."
                    )
                yield line

    def keeping_bytes(self) -> "TextFile":
        """For copying: a byte that does not decode is written back as it was."""
        return self if self.errors == "strict" else replace(self, errors="surrogateescape")

    def require_decodable(self) -> None:
        """Refuse a file in which any text would be lost."""
        if self.errors != "strict":
            with replace(self, errors="strict")._decoded() as text:
                while text.read(LONGEST_LINE):
                    pass

    @contextmanager
    def _decoded(self) -> Iterator[IO[str]]:
        try:
            with (
                self.binary() as stream,
                io.TextIOWrapper(stream, self.encoding, self.errors, newline="") as text,
            ):
                yield text
        except UnicodeError:
            raise InputError(
                f"{self.name} is not {self.encoding.removesuffix('-sig').upper()} text: it is in "
                "another encoding, is cut short, or is a binary file. Save it as UTF-8 (in Excel, "
                '"CSV UTF-8"). Or for the main file, name its --encoding: Windows writes cp1252 '
                "for Western European languages, cp1250 for Central European, cp1251 for Cyrillic."
            ) from None

    def _unpacked(self) -> IO[bytes]:
        if self.compression is None:
            return self.path.open("rb")
        import pyarrow

        return io.BufferedReader(pyarrow.input_stream(self.path, self.compression))


def open_text(path: Path, name: str, named_encoding: str | None) -> TextFile:
    """A file, in the encoding that the user named or else in the form of Unicode that it shows.

    Older code pages are never guessed: a table has too few words to tell one from another. Such a
    file is read as far as it is ASCII, and whoever needs its other text calls `require_decodable`.
    """
    file = TextFile(path, name, signature_of(path, name), "utf-8")
    with file.binary() as stream:
        encoding = json.detect_encoding(stream.read(4))
    # A byte-order mark is the file's own word, and outranks the user's.
    if named_encoding is not None and encoding not in MARKED_ENCODINGS:
        return replace(file, encoding=_known_encoding(named_encoding))
    errors = "replace" if encoding.startswith("utf-8") else "strict"
    return replace(file, encoding=encoding, errors=errors)


def _known_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"Unknown encoding {quoted(encoding)}. Try utf-8 or cp1252.") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def spool_rows(
    rows: Iterator[Sequence[str | None]], names: list[str], scratch: Path
) -> pl.LazyFrame:
    """Rows of text as one lazy frame."""
    schema = dict.fromkeys(names, pl.String)

    def frames() -> Iterator[pl.DataFrame]:
        yield pl.DataFrame(schema=schema)
        while batch := list(islice(rows, BATCH_CELLS // len(names))):
            yield pl.DataFrame(batch, schema=schema, orient="row")

    return spool_frames(frames(), scratch)


def spool_frames(frames: Iterator[pl.DataFrame], scratch: Path) -> pl.LazyFrame:
    """One or more frames with the same columns, as one lazy frame."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    parts: list[Path] = []
    for frame in frames:
        parts.append(folder / f"{len(parts)}.arrow")
        frame.write_ipc(parts[-1], compression="lz4")
    return pl.scan_ipc(parts, glob=False)
