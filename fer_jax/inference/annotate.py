"""Pictures and videos with boxes and labels, and each video's plot."""

import array
import collections
import contextlib
from collections.abc import Generator, Iterable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.colors import to_hex
from PIL import Image, ImageDraw, ImageFont

from fer_jax import files
from fer_jax.inference.inputs import Input, Products
from fer_jax.inference.pipeline import Result
from fer_jax.reports import fonts, plots

_PLOTTED_FACES = 8


def draw(image: Image.Image, result: Result) -> Image.Image:
    """A copy with each face's box, and its label in the class's colour."""
    canvas = image.convert("RGB")
    pen = ImageDraw.Draw(canvas)
    for row in result.rows:
        if not (found := row.prediction):
            continue
        x, y, width, height = found.box
        size = int(np.clip(width / 6, max(*canvas.size, 400) / 45, max(*canvas.size, 400) / 25))
        text = f"{found.label} {found.probabilities[found.label]:.0%}"
        text = text if result.frame.time is None else f"{row.face}: {text}"
        font, pad = ImageFont.truetype(fonts.covering(found.label), size), size // 5
        colour = to_hex(f"C{list(found.probabilities).index(found.label)}")
        pen.rectangle((x, y, x + width, y + height), outline=colour, width=max(size // 7, 1))
        length, tall = round(pen.textlength(text.replace("\n", " "), font)) + 2 * pad, size + 2 * pad
        left, top = max(min(x, canvas.width - length), 0), max(y - tall, 0)
        pen.rectangle((left, top, left + length, top + tall), fill=colour)
        pen.text((left + pad, top + tall / 2), text.replace("\n", " "), "white", font, "lm")
    return canvas


def paths(products: Products, item: Input) -> tuple[Path, Path, Path]:
    """Where an input's picture would go, its video, and its plot."""
    picture = ".jpg" if item.path.suffix.lower() in (".jpg", ".jpeg") else ".png"
    plot = products.path(item, "timeline", ".png")
    return products.path(item, "labelled", picture), products.path(item, "labelled", ".mp4"), plot


def annotating(results: Iterable[Result], products: Products, classes: Sequence[str]) -> Generator[Result, None, None]:
    """Passes each result on once it has been drawn."""
    for item, same_source in groupby(results, lambda result: result.frame.source):
        picture, film, plot = paths(products, item)
        series: dict[int | None, array.array[float]] = collections.defaultdict(lambda: array.array("f"))
        times, add = array.array("f"), None
        with contextlib.ExitStack() as stack:
            for result in same_source:
                if result.image and result.frame.time is None:
                    with files.replacing(picture) as draft:
                        draw(result.image, result).save(draft, quality=92)
                elif result.image and result.frame.time is not None:
                    from fer_jax.inference import video

                    add = add or stack.enter_context(video.writing(film, result.image.size))
                    add(draw(result.image, result), result.frame.time)
                    for row in result.rows:
                        if row.prediction:
                            series[row.face].extend([len(times), *row.prediction.probabilities.values()])
                    times.append(result.frame.time)
                yield result
        if series:
            curves = {}
            for face in sorted(sorted(series, key=lambda face: -len(series[face]))[:_PLOTTED_FACES], key=str):
                seen = np.reshape(series[face], (-1, 1 + len(classes)))
                curves[f"face {face}"] = curve = np.full((len(times), len(classes)), np.nan)
                curve[seen[:, 0].astype(int)] = seen[:, 1:]
            plots.timeline(plot, np.array(times), curves, classes)
