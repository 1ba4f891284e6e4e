"""What all figures share: line styles, the header, the legend, the caption, and rendering."""

import contextlib
import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from graphmarl.reports.labels import format_count
from graphmarl.reports.layout import AxisLabel, ResultMatrix, collect_notes
from graphmarl.reports.options import Style

PAGE_WIDTH = 7.0  # inches
MAX_METHODS = 18  # in one figure
DPI = 200
# From Paul Tol's colorblind-safe schemes. Markers and dashes keep the lines distinct in grayscale.
_COLORS = ("#CC3311", "#0077BB", "#009988", "#EE7733", "#AA4499", "#33BBEE", "#999933", "#332288", "#555555")
_MARKERS = "os^DvPX<>"
_MAX_LEGEND_COLUMNS = 6
_MAX_CAPTION_NOTES = 2 * MAX_METHODS
_CHARACTER_WIDTH = 0.56 / 72  # inches per point of font size, on average
_PADDING = 0.05  # inches


class RenderedFigure(NamedTuple):
    name: str
    description: str
    width: float  # inches
    files: dict[str, bytes]  # by suffix


@contextlib.contextmanager
def use_figure_style(style: Style) -> Iterator[None]:
    """Matplotlib's defaults with ours on top, so that a user's matplotlibrc cannot send labels through TeX."""
    parameters: Any = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"} | {
        "text.parse_math": False,  # users' labels stay text
        "pdf.fonttype": 42,  # publishers reject Type 3 fonts
        "font.size": style.font_size,
        "axes.titlesize": "medium",
        "xtick.labelsize": 0.9 * style.font_size,
        "ytick.labelsize": 0.9 * style.font_size,
        "axes.linewidth": 0.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.grid": True,
        "grid.color": "0.92",
        "grid.linewidth": 0.6,
    }
    with matplotlib.rc_context(parameters), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "constrained_layout not applied")  # --style gave too small a size
        yield


def get_line_styles(matrix: ResultMatrix, methods: Sequence[AxisLabel]) -> dict[AxisLabel, dict[str, Any]]:
    """A method has one style in all figures, unless there are too many methods for that."""
    ordered_methods = matrix.methods if len(matrix.methods) <= MAX_METHODS else methods
    styles = {}
    for method in methods:
        cycle, index = divmod(ordered_methods.index(method), len(_COLORS))
        user_colors = (color for key, color in matrix.options.style.colors.items() if method.matches(key))
        color = next(user_colors, _COLORS[index])
        styles[method] = {
            "color": color,
            "linestyle": (0, (4, 1.5)) if cycle else "-",
            "linewidth": 1.1,
            "marker": _MARKERS[(index + 4 * cycle) % len(_MARKERS)],
            "markersize": 3.6,
            "markeredgewidth": 0.7 if cycle else 0,
            "markerfacecolor": "white" if cycle else color,
        }
    return styles


def wrap_text(text: str, width: float, font_size: float) -> str:
    """Break `text` into lines of about `width` inches."""
    return textwrap.fill(text, max(int(width / (_CHARACTER_WIDTH * font_size)), 10), break_on_hyphens=False)


def render_figure(
    figure: Figure,
    matrix: ResultMatrix,
    name: str,
    caption: str,
    labels: Sequence[AxisLabel],
    line_styles: dict[AxisLabel, dict[str, Any]] | None = None,
    keep_height: bool = False,
) -> RenderedFigure:
    """Add the back end above the panels, and the legend, `caption` and the notes of `labels` below them.

    The figure grows by their height unless `keep_height` is set.
    """
    style, (width, height) = matrix.options.style, figure.get_size_inches()
    small_size = 0.8 * style.font_size
    text_style: Any = {"fontsize": small_size, "color": "0.3", "transform": figure.dpi_scale_trans}
    header = figure.text(_PADDING, 0, wrap_text(matrix.title, width, small_size), va="top", **text_style)
    bottom = _PADDING
    if style.captions:
        notes = collect_notes(labels)
        if len(notes) > _MAX_CAPTION_NOTES:
            notes[_MAX_CAPTION_NOTES:] = [f"{format_count(len(notes) - _MAX_CAPTION_NOTES, 'more note')} in report.md"]
        text = wrap_text(" ".join([caption, *(f"{note}." for note in notes)]), width, small_size)
        bottom += _measure_height(figure, figure.text(_PADDING, bottom, text, va="bottom", **text_style)) + _PADDING
    if line_styles:
        bottom += _measure_height(figure, _add_legend(figure, line_styles, bottom, style.font_size))
    top = _measure_height(figure, header) + 2 * _PADDING
    height = max(height, bottom + top + 1) if keep_height else height + bottom + top
    figure.set_size_inches(width, height)
    header.set_y(height - _PADDING)
    ConstrainedLayoutEngine(rect=(0, bottom / height, 1, 1 - (bottom + top) / height), w_pad=0.08).execute(figure)
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI)
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return RenderedFigure(name, caption, width, {"png": png.getvalue(), "pdf": pdf.getvalue()})


def create_figure(width: float, height: float) -> Figure:
    figure = Figure((width, height), dpi=DPI)
    FigureCanvasAgg(figure)
    return figure


def _add_legend(
    figure: Figure, line_styles: dict[AxisLabel, dict[str, Any]], bottom: float, font_size: float
) -> Legend:
    """A legend with as few rows as fit the figure's width."""
    width = figure.get_figwidth()
    lines = [Line2D([], [], **style) for style in line_styles.values()]
    titles = [wrap_text(method.title, width - 0.8, font_size) for method in line_styles]
    anchor: Any = {
        "loc": "lower center",
        "bbox_to_anchor": (width / 2, bottom),
        "bbox_transform": figure.dpi_scale_trans,
    }
    for column_count in range(min(len(lines), _MAX_LEGEND_COLUMNS), 0, -1):
        row_count = -(-len(lines) // column_count)
        legend = figure.legend(
            lines,
            titles,
            ncols=-(-len(lines) // row_count),
            frameon=False,
            borderaxespad=0,
            columnspacing=1.4,
            **anchor,
        )
        if column_count == 1 or legend.get_window_extent().width <= figure.bbox.width:
            break
        legend.remove()
    return legend


def _measure_height(figure: Figure, artist: Any) -> float:
    return artist.get_window_extent().height / figure.dpi
