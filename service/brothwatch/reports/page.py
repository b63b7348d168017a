"""A page with its charts and the script that draws them."""

from functools import cache
from typing import Any

import jinja2


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("brothwatch.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = lambda value: "–" if value is None else f"{value:.4g}"
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def render(template: str, **content: Any) -> str:
    """Fill a template. All text in `content` is escaped."""
    from plotly.offline import get_plotlyjs  # slow to import

    return _templates().get_template(template).render(plotly=get_plotlyjs(), **content)
