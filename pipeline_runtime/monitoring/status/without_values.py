"""What may be said to a third party of a failure or a hold.

A reason can quote any cell, in any way: it may come from a library or from the user's own code.
So nothing is masked in it. Only phrases that are known to hold no raw value are taken from it.
"""

import re

from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.tasks import METRICS

WITHHELD = "The report has the whole message, which may quote your data."

_NUMBER = r"-?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?%?"
_DATE = r"\d{4}-\d\d-\d\d"
_METRIC = f"(?:{'|'.join(re.escape(metric.title) for metric in METRICS.values())})"
_SPLIT = r"(?:test|validation)"
_FINDINGS = (
    rf"has values {_NUMBER} times (?:larger|smaller) than usual",
    rf"(?:is missing in|is negative in|is positive in|has shifted by) {_NUMBER} of the rows",
    r"has new values",
    r"has another mix of values",
)
_PHRASES = (
    # Of failures. Only the spec and the names of files go into the first.
    r"\ANo data(?::| for) [^\n]*",
    rf"The data of {_DATE} failed its checks",
    rf"The volume is {_NUMBER} rows, {_NUMBER} of the "
    rf"(?:{_NUMBER} that are usual|earlier {_NUMBER})",
    rf"The rows are those of {_DATE}, delivered again",
    rf"(?:Partition {_DATE}: )?{_NUMBER} of (?:the )?{_NUMBER} rows (?:to score )?were rejected",
    r"(?:A worker|The \w+) process was killed; the usual cause is a lack of memory",
    r"The \w+ task (?:failed|was stopped before it ended)\. See its log in Airflow",
    # Of the gate.
    r"(?:Passed|It passed) the gate",
    rf"Its {_METRIC} on {_NUMBER} {_SPLIT} rows is {_NUMBER}, against {_NUMBER} for the best "
    r"constant(?:: a margin that chance could give|: it does no better than a guess)?",
    rf"Its {_METRIC} is {_NUMBER}, against {_NUMBER} for the live model, on the same {_NUMBER} "
    rf"rows(?:: (?:within|beyond) the tolerance of {_NUMBER} and the standard error)?",
    rf"Its {_METRIC} is {_NUMBER}, and `gate\.floors` asks for at (?:least|most) {_NUMBER}",
    rf"`gate\.slice_floors` asks for at (?:least|most) {_NUMBER}",
    rf"All {_NUMBER} {_SPLIT} rows have the same label",
    rf"The live model fails on the same rows \({_METRIC} {_NUMBER}\), so the test data is suspect",
    r"Some of its predictions are NaN or infinite",
    r"The live model(?:'s files are gone from the store| is damaged|'s columns can't be made)",
    r"The live model's task is \w+ and its own is \w+",
    r"This model was rolled back",
    r"It started from the weights of [0-9a-f]{12}, which was rolled back",
    # Of approval.
    r"(?:Every model|A change) needs approval \(`gate\.approval`\)",
    r"Callers may not send what it needs \(`gate\.approval`\)",
    r"It has new classes",
    r"`label` has changed",
)


def _of_names(spec: Spec) -> list[str]:
    """Phrases that name the spec's own columns and tables."""
    columns = {*spec.all_columns, *(c for each in spec.tables.values() for c in each.columns)}
    names = sorted({*columns, *spec.tables, spec.label.column}, key=len, reverse=True)
    name = f"(?:{'|'.join(map(re.escape, names))})(?!\\w)"
    return [
        rf"(?:Column|The label) {name}(?: (?:{'|'.join(_FINDINGS)}))?",
        rf"(?<=, )column '?{name}'?(?=: )",
        rf"The table {name}(?: of {_DATE})?(?: is stale| matches {_NUMBER} of the rows)?",
        rf"It (?:takes new inputs:|no longer takes|now takes) {name}(?:, {name})*",
    ]


def known_phrases(spec: Spec, reason: str) -> str:
    """Those of `reason`, as sentences, with a note if anything was left out."""
    pattern = re.compile("|".join([*_PHRASES, *_of_names(spec)]))
    found = dict.fromkeys(match[0].rstrip(".") for match in pattern.finditer(reason))
    sentences = [f"{'In ' if each.startswith('column') else ''}{each}." for each in found]
    if re.search(r"\w", pattern.sub("", reason)):
        sentences.append(WITHHELD)
    return " ".join(sentences)
