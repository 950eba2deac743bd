"""Any ordinary image file as upright 8-bit grey or RGB."""

import io
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

EXTENSIONS = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm")
LARGEST_IMAGE = 170_000_000
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(source: Path | bytes) -> Image.Image:
    """Raises OSError or ValueError, with the cause, for a file that is no whole image."""
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        try:
            image = Image.open(file, formats=FORMATS)
            if image.width * image.height > LARGEST_IMAGE:
                raise Image.DecompressionBombError
            return upright(image)
        except Image.DecompressionBombError:
            raise ValueError(f"more than the limit of {LARGEST_IMAGE:,} pixels") from None
        except (UnidentifiedImageError, SyntaxError):
            file.seek(0)
            start = file.read(32)
            if start.startswith(b"version https://git-lfs"):
                raise ValueError("a Git LFS pointer, not the image; run `git lfs pull`") from None
            if start[4:11] in (b"ftyphei", b"ftypmif"):
                raise ValueError("a HEIC picture, which cannot be read; save it as JPEG") from None
            raise ValueError("not an image" if start else "an empty file") from None
        except (OSError, ValueError, MemoryError):
            raise
        except Exception as error:
            # Pillow's decoders raise all kinds on damaged bytes.
            raise ValueError(f"a damaged image ({error})") from None


def upright(image: Image.Image) -> Image.Image:
    """What `decode` would give for the file that an open image came from."""
    # Pillow turns a TIFF as it loads. Its `exif_transpose` writes every tag back, and fails on odd ones.
    image.load()
    turn, plain = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1)), _eight_bit(image)
    if turn is not None:
        plain = plain.transpose(turn)
        plain.info = {}
    return plain


def cause(error: Exception) -> str:
    """Why a file could not be read, without its name."""
    return getattr(error, "strerror", "") or str(error)


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips these at 255.
        values = np.nan_to_num(np.asarray(image, np.float32))
        tags = getattr(image, "tag_v2", {})
        if image.mode == "F":
            white = 1 if values.max() <= 1 else 255
        elif values.min() < 0:
            raise ValueError("negative grey levels, among which black is unknown; save it with 8 or 16 unsigned bits")
        else:
            white = 4095 if tags.get(ExifTags.Base.BitsPerSample) == (12,) else 65535
        if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:
            values = white - values
        return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")
