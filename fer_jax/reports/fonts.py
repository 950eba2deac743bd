"""A font for users' text in pictures."""

import functools

from matplotlib import font_manager

from fer_jax.progress import log


@functools.cache
def _warn_once() -> None:
    log.warning("No installed font has all of a name's characters, so pictures show boxes for some; Noto's fonts do.")


@functools.cache
def covering(text: str) -> str:
    """The file of an installed font that has every character of `text`; or else of the default font."""
    default, wanted = font_manager.findfont("DejaVu Sans"), {*map(ord, filter(str.isprintable, text))}
    installed = sorted({font.fname for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name})
    fitting = (path for path in [default, *installed] if wanted <= font_manager.get_font(path).get_charmap().keys())
    if (found := next(fitting, None)) is None:
        _warn_once()
    return str(found or default)


def family(text: str) -> str:
    return font_manager.get_font(covering(text)).family_name
