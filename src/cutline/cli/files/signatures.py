"""What kind of file this is, by its first bytes: names and standard input tell little."""

from pathlib import Path
from typing import Literal, TypeAlias

from cutline.errors import InputError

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


def signature_of(path: Path, name: str) -> Signature | None:
    """None for plain text. A format that Cutline does not read is refused by its name."""
    with path.open("rb") as file:
        start = file.read(16)
    for magic, (kind, remedy) in _NOT_READ.items():
        if start.startswith(magic):
            raise InputError(f"{name} is {kind}, which Cutline does not read. {remedy}")
    return next((kind for magic, kind in _READ.items() if start.startswith(magic)), None)
