"""A file's bytes and lines: its kind, its compression, its encoding, and limits on its size."""

import codecs
import io
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Literal, TypeAlias

import chardet
import polars as pl

from cutline.cli.printing import say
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

# Accents may first appear far down a file, so much of it is looked at.
DETECTION_BYTES = 64 * 2**20
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
MARKED_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")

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
    """A file and how to decode it."""

    path: Path
    name: str
    compression: Signature | None
    encoding: str = "utf-8"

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
                    raise InputError(
                        f"Line {number:,} of {self.name} holds a NUL byte, or is over "
                        f"{LONGEST_LINE >> 20} MB, the limit for a line. Export the table again."
                    )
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

    def _unpacked(self) -> IO[bytes]:
        if self.compression is None:
            return self.path.open("rb")
        import pyarrow

        return io.BufferedReader(pyarrow.input_stream(self.path, self.compression))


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
