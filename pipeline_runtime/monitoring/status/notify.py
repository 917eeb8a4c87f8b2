"""Sends each alert once to each of `notify.urls`, through Apprise.

STORE/NAME/notified/DIGEST.json    one alert has reached one URL
"""

import bisect
import contextlib
import datetime as dt
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from pipeline_runtime.monitoring.status.alerts import Alert
from pipeline_runtime.monitoring.status.state import dashboard_path, report_path
from pipeline_runtime.monitoring.status.without_values import known_phrases
from pipeline_runtime.secrets import redact
from pipeline_runtime.spec import Spec
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document
from pipeline_runtime.store.fingerprint import ArtifactRef, digest
from pipeline_runtime.store.leases import Lease
from pipeline_runtime.store.store import Store

if TYPE_CHECKING:
    from apprise import NotifyBase

_TIMEOUT_SECONDS = 30
_LONGEST_BODY = 1900  # characters, even where a service takes more
_SHORTEST_CAUSE = 60  # a service with less room than this gets the start of the message
# Apprise may set the title before the body, and mark it up.
_TITLE_ROOM = 16
# Some chat services act on a mention even in plain text. A zero-width space breaks it.
_MENTION = re.compile(r"(?<!\w)@(?=\w)|(?<=<)[@!](?=\S)")


def _as_text(text: str) -> str:
    return _MENTION.sub("\\g<0>\u200b", redact(text))


def message(spec: Spec, store: Store, alert: Alert, fits: Callable[[str], bool]) -> str:
    """The cause is cut first, so that the next step and the report's path arrive whole."""
    cause = _as_text(alert.summary or known_phrases(spec, alert.cause))
    report = report_path(store, alert.run) or dashboard_path(store)
    end = _as_text(f"\n\nNext step: {alert.next_step}\nReport: {report}")

    def cut(length: int) -> str:
        return cause + end if length >= len(cause) else f"{cause[:length]}…{end}"

    lengths = range(len(cause) + 1)
    longest = bisect.bisect_left(lengths, True, key=lambda length: not fits(cut(length))) - 1
    return cut(max(longest, _SHORTEST_CAUSE))


def send(spec: Spec, store: Store, alerts: Iterable[Alert], warn: Callable[[str], None]) -> None:
    """What can't be sent gives a warning, and is tried again when the alert is next raised."""
    wanted = [each for each in alerts if each.kind in (*spec.notify.when, "backfill")]
    for number, secret in enumerate(spec.notify.urls, 1):
        url = secret.get_secret_value()
        for alert in wanted:
            if fault := _send_once(spec, store, alert, url):
                warn(f"No notification was sent to URL {number} of `notify.urls`: {fault}.")
                break


def _send_once(spec: Spec, store: Store, alert: Alert, url: str) -> str | None:
    ref = ArtifactRef(kind="notified", fingerprint=digest([alert.key, url])[:32], recipe={})
    receipt = store.path(ref.kind, f"{ref.fingerprint}.json")
    if files.exists(receipt):
        return None
    # The receipt comes last, so a run that is killed here repeats the message and does not lose it.
    with Lease(store) as lease:
        if not lease.claim(ref) or files.exists(receipt):
            return None
        fault = _deliver(spec, store, alert, url)
        if fault is None:
            sent = {"alert": alert.key, "time": dt.datetime.now(dt.UTC).isoformat()}
            files.write_bytes(receipt, encode_document(sent))
        return fault


def _deliver(spec: Spec, store: Store, alert: Alert, url: str) -> str | None:
    import apprise  # it loads a hundred plugins, and most nights send nothing

    with _unlogged():
        services = apprise.Apprise()
        if not services.add(url):
            return "Apprise does not accept it as a URL"
        if not all([_deliver_to(each, spec, store, alert) for each in services]):  # noqa: C419
            return "the service could not be reached, or refused the message"
    return None


def _deliver_to(service: "NotifyBase", spec: Spec, store: Store, alert: Alert) -> bool:
    from apprise import Apprise, OverflowMode
    from apprise.conversion import convert_between

    # A service refuses what is too long, and Apprise cuts nothing unless it is told to.
    if service.overflow_mode == OverflowMode.UPSTREAM:
        service.overflow_mode = OverflowMode.TRUNCATE
    # Opsgenie, Jira, PagerDuty and their like take good news to close an incident. Finding none,
    # they drop the message.
    drops_good_news = getattr(service, "action", None) == "map"
    tone = "warning" if alert.tone == "success" and drops_good_news else alert.tone
    title, markup = _as_text(f"{spec.name}: {alert.title}"), service.resolve_format("text")
    room = min(service.body_maxlen, _LONGEST_BODY) - len(title) - _TITLE_ROOM

    def fits(body: str) -> bool:
        return len(convert_between("text", markup, body).encode()) <= room

    body, sender = message(spec, store, alert, fits), Apprise(service)
    return bool(sender.notify(body, title, tone, body_format="text", timeout=_TIMEOUT_SECONDS))


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    """Apprise and its HTTP client log parts of a URL, which `redact` would not recognise."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(before)
