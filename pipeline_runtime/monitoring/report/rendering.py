"""The templates. Every value that they are given is redacted and escaped."""

import functools
from typing import Any

import jinja2
import markupsafe

from pipeline_runtime.monitoring.checks.measures import number, percent
from pipeline_runtime.monitoring.report import charts, prose
from pipeline_runtime.registry import gate
from pipeline_runtime.registry.entries import short
from pipeline_runtime.secrets import redact
from pipeline_runtime.version import __version__


def _as_text(value: Any) -> Any:
    is_data = isinstance(value, str) and not isinstance(value, markupsafe.Markup)
    return redact(value) if is_data else value


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@functools.cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pipeline_runtime.monitoring.report"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        figure=gate.figure,
        count="{:,}".format,
        number=number,
        prose=prose.with_code,
        short=short,
        duration=_duration,
        percent=lambda share: "" if share is None else percent(share),
    )
    environment.globals.update(
        titles=gate.TITLES, against=prose.against, frame=charts, version=__version__
    )
    return environment.get_template(name)
