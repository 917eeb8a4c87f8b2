"""Messages and comparisons as HTML. The text itself is always escaped."""

import re

from markupsafe import Markup, escape

from pipeline_runtime.secrets import redact
from pipeline_runtime.spec.tasks import METRICS

_DATE = re.compile(r"(?<![^\s(])\d{4}-\d\d-\d\d\b")
_COMMANDS = "run|status|promote|rollback|freeze|unfreeze"
# A key between backticks, or a command, which goes on to the end of its sentence or line.
_CODE = re.compile(
    rf"(?<![^\s(])`([^`\n]+)`|(?<=: )(headrace (?:{_COMMANDS})(?: '[^'\n]*'| \S+?)*?)(?=\. |$)",
    re.MULTILINE,
)


def _plain(text: str) -> Markup:
    """A browser would break a date at its hyphens."""
    return Markup(_DATE.sub(r'<span class="whole">\g<0></span>', str(escape(text))))


def with_code(text: str) -> Markup:
    text, parts, end = redact(text), [], 0
    for found in _CODE.finditer(text):
        code = Markup("<code>{}</code>").format(found[1] or found[2])
        parts += [_plain(text[end : found.start()]), code]
        end = found.end()
    return Markup().join([*parts, _plain(text[end:])])


def against(own: float | None, other: float | None, metric: str) -> Markup:
    """A higher loss and a higher AUC are opposite news, so a sign would not do."""
    if own is None or not other:
        return Markup()
    size = f"{abs(own / other - 1):,.1%}"
    if size == "0.0%":
        return Markup('<span class="quiet">the same</span>')
    word = "better" if (own > other) == METRICS[metric].higher_is_better else "worse"
    return Markup('<span class="{0}">{1} {0}</span>').format(word, size)
