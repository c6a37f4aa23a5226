"""A report as a fragment of HTML for a notebook's cell."""

import re

from markupsafe import Markup

from onrecord.render.html import environment, stylesheet
from onrecord.render.report import Report

_WHOLE_PAGE = re.compile(r"^(\s*)(:root|body|main)(?= \{)", re.MULTILINE)


def notebook_html(report: Report) -> str:
    """The template nests the memo's rules under its own element, so those for a whole page must mean that element."""
    style = Markup(_WHOLE_PAGE.sub(r"\1&", stylesheet()))
    return environment().get_template("notebook.html").render(report=report, style=style)
