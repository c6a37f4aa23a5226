"""A report as one HTML file that loads nothing, and the template environment that the pages share."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from onrecord.render.report import SIGNS, Report, Text, spans, unstyled, with_code
from onrecord.render.terminal import plain

LONGEST_WHOLE_WORD = 24


def _has_long_word(text: Text) -> bool:
    return any(len(word) > LONGEST_WHOLE_WORD for word in unstyled(text).split())


def _legible(value: object) -> object:
    """Autoescaping stops markup; this stops characters that are invisible or that reorder the text around them."""
    return plain(value, keep="\n") if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def environment(*packages: str) -> jinja2.Environment:
    """The memo's templates, and those of any further packages."""
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in ("onrecord.render", *packages)])
    templates = jinja2.Environment(
        loader=loader,
        autoescape=True,
        finalize=_legible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals |= {"signs": SIGNS, "spans": spans, "kind": lambda block: type(block).__name__}
    templates.filters["with_code"] = lambda message: with_code(message, opening="")
    templates.tests["long_worded"] = _has_long_word
    return templates


def stylesheet() -> str:
    return files("onrecord.render").joinpath("templates/memo.css").read_text(encoding="utf-8")


def html(report: Report) -> str:
    style = stylesheet()
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return environment().get_template("file.html").render(report=report, style=Markup(style), digest=digest)
