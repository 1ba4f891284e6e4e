"""An animation as one HTML page with a time slider."""

import jinja2

from graphmarl.viewer.shapes import Animation


def encode(animation: Animation) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("graphmarl.viewer", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: f"{value:.1f}" if isinstance(value, float) else value,
        trim_blocks=True,
    )
    environment.filters["shape_type"] = lambda shape: type(shape).__name__
    return environment.get_template("episode.html.jinja").render(animation=animation).encode(errors="replace")
