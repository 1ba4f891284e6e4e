"""An animation as a GIF."""

import functools
import io
import itertools
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from graphmarl.viewer.shapes import Animation, Box, Disc, Line, Shape, Text

_SUPERSAMPLING = 2  # Pillow does not antialias, so frames are drawn at this scale and downsampled
_LAST_FRAME_MILLISECONDS = 2000
_MIN_COLOR_DISTANCE = 8  # Pillow matches colors by their upper six bits
_ANCHORS = {"start": "lm", "middle": "mm", "end": "rm"}


def encode(animation: Animation) -> bytes:
    size = animation.width * _SUPERSAMPLING, animation.height * _SUPERSAMPLING
    images = (
        _draw_shapes(Image.new("RGB", size, "white"), [*shapes, *animation.overlay]) for shapes in animation.frames
    )
    palette = _build_palette(animation)  # one for all frames, so that each stores only what has changed
    first, *rest = (
        image.reduce(_SUPERSAMPLING).quantize(palette=palette, dither=Image.Dither.NONE) for image in images
    )
    durations = [round(1000 * animation.seconds_per_frame)] * len(rest) + [_LAST_FRAME_MILLISECONDS]
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False)
    return file.getvalue()


def _build_palette(animation: Animation) -> Image.Image:
    """White, the shapes' own colors, and their tints. Pillow's adaptive palettes shift even the commonest color."""
    shapes = itertools.chain(animation.overlay, *animation.frames)
    color_codes = {
        value[:7] for shape in shapes if not isinstance(shape, Text) for value in shape if isinstance(value, str)
    }
    base_colors = np.array([ImageColor.getrgb(code) for code in ("#ffffff", "#000000", *sorted(color_codes))])
    colors = [base_colors[0]]
    for strength in np.linspace(1, 0, 255 // len(base_colors), endpoint=False):
        for tint in (255 + strength * (base_colors - 255)).round():
            colors += [tint] * bool(np.abs(colors - tint).max(axis=1).min() > _MIN_COLOR_DISTANCE)
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.array(colors, np.uint8).tobytes())
    return palette


def _draw_shapes(image: Image.Image, shapes: Iterable[Shape]) -> Image.Image:
    canvas = ImageDraw.Draw(image, "RGBA")
    for shape in shapes:
        x, y = shape.x * _SUPERSAMPLING, shape.y * _SUPERSAMPLING
        match shape:
            case Box(_, _, width, height, fill):
                canvas.rectangle(
                    (x, y, x + max(width * _SUPERSAMPLING - 1, 0), y + max(height * _SUPERSAMPLING - 1, 0)), fill
                )
            case Disc(_, _, radius, fill_color, outline):
                canvas.circle((x, y), radius * _SUPERSAMPLING, fill_color, outline, _SUPERSAMPLING)
            case Line(_, _, end_x, end_y, color, width):
                canvas.line(
                    (x, y, end_x * _SUPERSAMPLING, end_y * _SUPERSAMPLING), color, round(width * _SUPERSAMPLING)
                )
            case Text(_, _, text, size, color, anchor):
                mask, left, top = _render_text_mask(text, size * _SUPERSAMPLING, _ANCHORS[anchor])
                image.paste(color, (round(x + left), round(y + top)), mask)
    return image


@functools.lru_cache(4096)
def _render_text_mask(text: str, size: int, anchor: str) -> tuple[Image.Image, float, float]:
    """A mask of the text, and its corner's offset. The same few numbers are written thousands of times."""
    font, line = ImageFont.load_default(size), " ".join(text.split())
    left, top, right, bottom = font.getbbox(line, anchor=anchor)
    mask = Image.new("L", (int(right - left), int(bottom - top)))
    ImageDraw.Draw(mask).text((-left, -top), line, 255, font, anchor)
    return mask, left, top
