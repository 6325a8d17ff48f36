"""Fills a template. Every value is escaped, and its control characters are made visible."""

from __future__ import annotations

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tuner import __version__
from tuner.model.text import printable
from tuner.resources import data_directory


def render_page(template: str, **values: object) -> str:
    environment = Environment(
        loader=FileSystemLoader(data_directory("templates") / "html"),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(version=__version__, **values)


def _visible(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
