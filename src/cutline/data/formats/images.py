"""Masks and maps in files: the values that a person sees in them, and how folders are paired."""

import math
import os
import struct
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cutline.arrays import Array, Bools
from cutline.data.columns import to_array
from cutline.data.formats.files import ending_of, files_in, name_in, refuse_by_name
from cutline.errors import InputError
from cutline.messages import listed, quoted

if TYPE_CHECKING:
    from PIL.Image import Image

PICTURES = ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm"
LOSSY = ".jpg", ".jpeg", ".webp"
ARRAYS = ".npy", ".npz"
VOLUMES = ".nii", ".nii.gz"
# Pillow's own limit, for one picture or one page of a stack.
MAX_PICTURE_PIXELS = 178_956_970
MAX_PIXELS = 2**30
# What nnU-Net calls its array, whose axes are those of a NIfTI file in reverse.
NNUNET_KEYS = "probabilities", "softmax"
# In grey levels. At JPEG's usual quality, nearly all pixels stay this near to black or white.
MAX_RINGING = 64
MAX_GREY_SHARE = 0.02
EXIF_ORIENTATION = 274
FIRST_TURNED = 5
SEPARATORS = "_-. "
_DAMAGE = ValueError, OSError, EOFError, SyntaxError, struct.error, zlib.error, zipfile.BadZipFile


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def is_image_file(path: Path) -> bool:
    return ending_of(path) in (*PICTURES, *ARRAYS, *VOLUMES)


def read_pair(mask: Any, scores: Any, title: str) -> tuple[Array, Array]:
    """A true mask and its map, with their axes in one order."""
    truth, values = read_image(mask, title, is_mask=True), read_image(scores, title)
    if not (is_path(mask) and is_path(scores) and ending_of(Path(mask)) in VOLUMES):
        return truth, values
    if ending_of(Path(scores)) in VOLUMES:
        orientations = _nibabel().orientations
        start, end = (
            orientations.io_orientation(open_volume(path).affine) for path in (scores, mask)
        )
        if values.ndim >= len(start):
            values = orientations.apply_orientation(values, orientations.ornt_transform(start, end))
    elif ending_of(Path(scores)) == ".npz":
        with np.load(scores) as arrays:
            values = values.T if key_in(arrays.files, Path(scores)) in NNUNET_KEYS else values
    return truth, values


def read_image(given: Any, title: str, *, is_mask: bool = False) -> Array:
    """An array, from whatever holds it."""
    if not is_path(given):
        return (
            _seen(given, title, is_mask) if hasattr(given, "getbands") else to_array(given, title)
        )
    path = Path(given)
    refuse_by_name(path)
    with _naming_damage(path):
        if ending_of(path) in ARRAYS:
            return _read_array(path)
        if ending_of(path) in VOLUMES:
            volume = open_volume(path)
            _require_small(path, math.prod(volume.shape))
            return np.asarray(volume.dataobj)
        values = _read_picture(path, is_mask)
    return _without_ringing(values) if is_mask and ending_of(path) in LOSSY else values


def _without_ringing(mask: Array) -> Array:
    """Lossy compression leaves faint greys around black and white. Other masks stay as they are."""
    is_white = mask >= 128
    is_grey = (mask > MAX_RINGING) & (mask < 255 - MAX_RINGING)
    is_black_and_white = is_white.any() and is_grey.sum() <= MAX_GREY_SHARE * is_white.sum()
    return is_white * np.uint8(255) if is_black_and_white else mask


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    from PIL.Image import DecompressionBombError

    try:
        yield
    except InputError:
        raise
    except DecompressionBombError:
        limit = f"{MAX_PICTURE_PIXELS:,} pixels, the limit for a picture"
        raise InputError(f"{path} has over {limit}. Cut it into tiles.") from None
    except _DAMAGE as error:
        raise InputError(f"{path} cannot be read as an image: {error}. Save it again.") from None


def _require_small(path: Path, n_pixels: int) -> None:
    if n_pixels > MAX_PIXELS:
        limit = f"{MAX_PIXELS:,} values, the limit for an image"
        raise InputError(f"{path} has over {limit}. Cut it into tiles.")


def _read_array(path: Path) -> Array:
    content = np.load(path, mmap_mode="r")
    if isinstance(content, np.ndarray):
        _require_small(path, content.size)
        return np.array(content)
    with content:
        key = key_in(content.files, path)
        with content.zip.open(f"{key}.npy") as stream:
            np.lib.format.read_magic(stream)
            _require_small(path, math.prod(np.lib.format.read_array_header_1_0(stream)[0]))
        return np.asarray(content[key])


def key_in(keys: list[str], path: Path) -> str:
    usable = [key for key in keys if key in NNUNET_KEYS] or keys
    if len(usable) != 1:
        raise InputError(f"{path} holds the arrays {listed(keys)}. Save the one to read alone.")
    return usable[0]


def _nibabel() -> Any:
    try:
        import nibabel
    except ImportError:
        raise InputError("NIfTI files need nibabel. Install it: pip install nibabel") from None
    return nibabel


def open_volume(path: Path) -> Any:
    nibabel = _nibabel()
    try:
        return nibabel.load(path)
    except (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError) as error:
        raise InputError(f"{path} cannot be read as NIfTI: {error}. Save it again.") from None


def picture_size(path: Path) -> tuple[int, int]:
    """Its width and height as it is shown, from its header."""
    from PIL import Image

    with _naming_damage(path), Image.open(path) as picture:
        width, height = picture.size
        is_turned = "exif" in picture.info and (
            picture.getexif().get(EXIF_ORIENTATION, 1) >= FIRST_TURNED
        )
    return (height, width) if is_turned else (width, height)


def _read_picture(path: Path, is_mask: bool) -> Array:
    from PIL import Image, ImageOps, ImageSequence

    with Image.open(path) as picture:
        # A camera's JPEG may hold a preview as a second frame.
        n_pages = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)
        _require_small(path, n_pages * math.prod(picture.size))
        pages = ImageSequence.Iterator(picture) if n_pages > 1 else [picture]
        seen = [_seen(ImageOps.exif_transpose(page) or page, str(path), is_mask) for page in pages]
    if len({page.shape for page in seen}) > 1:
        raise InputError(f"{path} has pages of several sizes. Save it without the smaller ones.")
    return np.stack(seen) if n_pages > 1 else seen[0]


def _seen(picture: "Image", title: str, is_mask: bool) -> Array:
    """Grey levels, on black. The colours of a mask's palette stand for their classes' numbers."""
    if picture.mode in ("L", "I", "F") or picture.mode.startswith("I;16"):
        return np.asarray(picture)
    if picture.mode == "1":
        return np.asarray(picture.convert("L"))
    red, green, blue, alpha = (np.asarray(band) for band in picture.convert("RGBA").split())
    grey = np.maximum(np.maximum(red, green), blue)
    # By the whole palette, since one class of many may be grey, as Pascal VOC's cars are.
    if (
        is_mask
        and picture.mode == "P"
        and np.ptp(np.reshape(picture.getpalette() or (), (-1, 3)), axis=1).any()
    ):
        return _classes(np.asarray(picture), (grey == 0) | (alpha == 0))
    if (((red != green) | (red != blue)) & (alpha > 0)).any():
        colours = np.stack([red, green, blue], axis=-1)[(grey > 0) & (alpha > 0)]
        if not (is_mask and _has_one_hue(colours, title.lower().endswith(LOSSY))):
            remedy = "with a palette, or in one colour on black" if is_mask else "as an array"
            raise InputError(f"{title} is in colour. Save it in grey, or {remedy}.")
    if alpha.min() == 255:
        return np.asarray(grey)
    # A shape of one shade on a clear ground is drawn by its opacity, even if it is black.
    shades = grey[alpha > 0]
    if alpha.min() == 0 and (shades == shades[:1]).all():
        return alpha
    return np.asarray(np.rint(grey * (alpha / 255)).astype(np.uint8))


def _classes(indices: Array, is_ground: Bools) -> Array:
    """The ground is 0, wherever the palette lists it. Any class that was 0 takes its number."""
    if not is_ground.any():
        return indices
    return np.asarray(np.where(indices == 0, indices[is_ground][0], indices) * ~is_ground)


def _has_one_hue(colours: Array, is_lossy: bool) -> bool:
    """Whether all are shades of one colour, up to rounding or compression."""
    levels = colours.max(axis=1, keepdims=True)
    hue = np.median(colours[levels[:, 0] > levels.max() / 2], axis=0)
    errors = np.abs(colours - levels * hue / hue.max()).max(axis=1)
    return bool(np.mean(errors > MAX_RINGING) <= MAX_GREY_SHARE if is_lossy else errors.max() <= 2)


class ImageFolder(NamedTuple):
    """Its images by their paths without the ending, and the files that are left out."""

    path: Path
    images: Mapping[str, Path]
    unread: list[Path]

    @classmethod
    def of(cls, folder: Path) -> "ImageFolder":
        """Where a name has an .npz file too, as from nnU-Net, that has the probabilities."""
        every = list(files_in(folder)) if folder.is_dir() else []
        images: dict[str, Path] = {}
        for path in sorted(
            filter(is_image_file, every), key=lambda file: ending_of(file) != ".npz"
        ):
            first = images.setdefault(name_in(folder, path), path)
            if first != path and ending_of(first) != ".npz":
                raise InputError(f"{first} and {path} are two images of one name. Remove one.")
        if not images:
            for path in every or [folder]:
                refuse_by_name(path)
            kinds = "PNG, JPEG, TIFF, NPY, NPZ or NIfTI"
            raise InputError(f"{folder} is no folder of {kinds} files. Give one.")
        return cls(folder, dict(sorted(images.items())), sorted({*every} - {*images.values()}))


def paired(masks: ImageFolder, maps: ImageFolder) -> tuple[list[Path], list[Path]]:
    """By their names, of which each folder's may all end in something of their own."""
    choices = product(*(_without_suffixes(folder.images) for folder in (masks, maps)))
    true, scored = max(choices, key=lambda both: len(both[0].keys() & both[1].keys()))
    for folder, lacking in ((masks, scored.keys() - true), (maps, true.keys() - scored)):
        if lacking:
            raise InputError(
                f"{folder.path} has no image named {listed(sorted(lacking), most=3)}. Give each "
                f"map a mask with the same name, or with a common suffix such as {quoted('_mask')}."
            )
    return [true[name] for name in scored], list(scored.values())


def _without_suffixes(images: Mapping[str, Path]) -> Iterator[dict[str, Path]]:
    for suffix in ("", *_common_suffixes(images)):
        yield {name.removesuffix(suffix): path for name, path in images.items()}


def _common_suffixes(names: Collection[str]) -> Iterator[str]:
    """From the shortest. One begins at a separator or a letter, so no number is cut."""
    first = next(iter(names))
    for start in range(len(first) - 1, 0, -1):
        suffix = first[start:]
        if not all(name.endswith(suffix) for name in names):
            return
        if suffix[0] in SEPARATORS or suffix[0].isalpha():
            yield suffix
