"""One self-contained HTML page."""

import base64
import json
from collections.abc import Sequence

import jinja2

from graphmarl.reports.document import Section


def render(title: str, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("graphmarl.reports.formats", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.filters["json"] = lambda value: json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
    return environment.get_template("report.html.jinja").render(title=title, sections=sections)
