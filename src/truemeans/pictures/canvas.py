"""What all pictures share: colours, style, and saving."""

import contextlib
import functools
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure

from truemeans.core.choices import PICTURES
from truemeans.core.types import Array
from truemeans.io.formats.files import replacing

KINDS = [suffix[1:] for suffix in PICTURES]
LONGEST_LABEL = 60
# Matplotlib's own font has no Chinese, Japanese or Korean.
FURTHER_FONTS = ["Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS"]


def colours(k: int) -> Array:
    """(k, 3). Neighbouring numbers get very different colours."""
    if k <= 20:
        paired = np.array(mpl.colormaps["tab20"].colors)  # type: ignore[attr-defined]
        return np.concatenate([paired[::2], paired[1::2]])[:k]
    steps = np.arange(k)
    hues = np.column_stack(
        [steps * 0.618034 % 1, 0.85 - 0.3 * (steps % 2), 0.9 - 0.15 * (steps % 3)]
    )
    return mpl.colors.hsv_to_rgb(hues)


def label(text: object) -> str:
    shown = "".join(each if each.isprintable() else " " for each in str(text))
    return shown if len(shown) <= LONGEST_LABEL else shown[: LONGEST_LABEL - 1] + "…"


@functools.cache
def _style() -> Any:
    installed = set(font_manager.get_font_names())
    return {
        # Users' text is never TeX, whatever dollar signs it holds.
        "text.parse_math": False,
        "text.usetex": False,
        "axes.formatter.use_mathtext": False,
        "font.family": ["DejaVu Sans", *(font for font in FURTHER_FONTS if font in installed)],
        "axes.spines.top": False,
        "axes.spines.right": False,
        "svg.hashsalt": "truemeans",
    }


class _Picture(Figure):
    """A notebook shows it without pyplot or a magic command."""

    def _repr_png_(self) -> bytes:
        save(self, file := io.BytesIO(), "png")
        return file.getvalue()


@contextlib.contextmanager
def drawing(width: float, height: float, path: "str | os.PathLike[str] | None") -> Iterator[Figure]:
    """A figure, which is saved afterwards if there is a path."""
    kind = "" if path is None else Path(path).suffix.lower()[1:]
    if path is not None and kind not in KINDS:
        raise ValueError(f"{path}: a picture's name must end in .png or .svg")
    with mpl.rc_context(_style()):
        figure = _Picture(figsize=(width, height), dpi=130, layout="constrained")
        yield figure
    if path is not None:
        with replacing(path) as file:
            save(figure, file, kind)


def save(figure: Figure, file: BinaryIO, kind: str) -> None:
    with mpl.rc_context(_style()):
        figure.savefig(file, format=kind, metadata={"Date": None} if kind == "svg" else None)
