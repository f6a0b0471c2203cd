"""The report: one page with no scripts, no requests and no raw rows."""

from functools import cache

import jinja2

import acclimate
from acclimate.auto import phrases, wording
from acclimate.encode.columns import MIN_GROUP
from acclimate.report import charts, contours
from acclimate.report.run import Run
from acclimate.report.verdict import judge


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("acclimate.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": phrases.percent, "printable": phrases.printable, "counted": phrases.counted}
    environment.globals |= {"charts": charts, "contours": contours, "wording": wording, "min_group": MIN_GROUP}
    return environment.get_template(name)


def render_report(run: Run) -> str:
    """The page's HTML. Every list and every name on it is cut to a fixed length, which bounds its size."""
    model = run.model
    return template("page.html").render(
        run=run, model=model, diagnosis=model.diagnosis_, verdict=judge(run), version=acclimate.__version__
    )
