"""What the readers share: a file's text, a folder's files, and the names of formats."""

import gzip
import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from cutline.atomic import will_read
from cutline.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]

GZIP = b"\x1f\x8b"
_TO_BOXES = "Export it as COCO's JSON, or as YOLO's text files."
_TO_VOLUMES = "Convert it to NIfTI or NPY."
_TO_ARRAYS = "Save each image's array with numpy.save."
_AS_A_TABLE = "For a table of labels, use --label-file with --unit, or Detections in Python."
# By a file's ending: what it is, and what to do.
_NOT_READ = {
    ".xml": ("XML, as Pascal VOC and CVAT write", _TO_BOXES),
    **dict.fromkeys((".pkl", ".pickle"), ("a Python pickle", "Export COCO's JSON, or NPY files.")),
    **dict.fromkeys((".tfrecord", ".record"), ("a TFRecord", _TO_BOXES)),
    **dict.fromkeys((".yaml", ".yml"), ("YAML", "Give the labels that it points to.")),
    **dict.fromkeys((".jsonl", ".ndjson"), ("JSON Lines", _AS_A_TABLE)),
    **dict.fromkeys((".csv", ".parquet", ".xlsx"), ("a table", _AS_A_TABLE)),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z"), ("an archive", "Unpack it.")),
    ".dcm": ("DICOM", _TO_VOLUMES),
    ".nrrd": ("NRRD", _TO_VOLUMES),
    **dict.fromkeys((".mha", ".mhd"), ("MetaImage", _TO_VOLUMES)),
    **dict.fromkeys((".h5", ".hdf5"), ("HDF5", _TO_ARRAYS)),
    **dict.fromkeys((".pt", ".pth"), ("a PyTorch file", _TO_ARRAYS)),
    ".mat": ("a MATLAB file", _TO_ARRAYS),
    ".exr": ("OpenEXR", _TO_ARRAYS),
}


def ending_of(path: Path) -> str:
    """In lower case, and with what stands before .gz."""
    suffixes = path.suffixes[-2:] if path.suffix.lower() == ".gz" else [path.suffix]
    return "".join(suffixes).lower()


def not_read(path: FilePath, kind: str, remedy: str = _TO_BOXES) -> InputError:
    return InputError(f"{path} is {kind}, which is not read here. {remedy}")


def refuse_by_name(path: Path) -> None:
    """Raise if the file's ending is that of a format that is not read."""
    if known := _NOT_READ.get(ending_of(path).removesuffix(".gz")):
        raise not_read(path, *known)


def read_text(path: Path) -> tuple[str, str]:
    """The text of a file, gzipped or not, and its encoding."""
    will_read(path)
    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if content.startswith(GZIP) else content
        encoding = json.detect_encoding(content)
        return content.decode(encoding), encoding
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy it again.") from None
    except UnicodeError:
        refuse_by_name(path)
        raise InputError(
            f"{path} is not UTF-8 text: it is in another encoding, is cut short, or is a binary "
            "file. Save it as UTF-8."
        ) from None


def files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """All but the hidden ones, in subfolders too. A link to a folder ``above`` is not followed."""
    will_read(folder)
    above = *above, folder.resolve()
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in ("__MACOSX", "Thumbs.db", "desktop.ini"):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in above:
            yield from files_in(path, above)


def name_in(folder: Path, path: Path) -> str:
    """A file's path from a folder, without its ending."""
    name = path.relative_to(folder).as_posix()
    return name[: len(name) - len(ending_of(path))]
