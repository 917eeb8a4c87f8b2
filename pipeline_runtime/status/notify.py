"""Sends each alert once to each of `notify.urls`, through Apprise.

STORE/NAME/notified/DIGEST.json    one alert has reached one URL
"""

import contextlib
import datetime as dt
import logging
import re
from collections.abc import Callable, Iterable, Iterator

from pipeline_runtime.secrets import redact
from pipeline_runtime.spec import Spec
from pipeline_runtime.status.alerts import Alert
from pipeline_runtime.status.state import dashboard_path, report_path
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document
from pipeline_runtime.store.fingerprint import Work, digest
from pipeline_runtime.store.leases import Lease
from pipeline_runtime.store.store import Store

_TIMEOUT_SECONDS = 30
_LONGEST_CAUSE = 1200  # with the rest, it fits the 2,000 characters of a Discord message
_TONES = {"failed": "failure", "published": "success", "backfill": "info"}
# Some chat services act on a mention even in plain text. A zero-width space breaks it.
_MENTION = re.compile(r"(?<!\w)@(?=\w)|(?<=<)[@!](?=\S)")


def message(store: Store, alert: Alert) -> str:
    cause = redact(alert.cause)
    cause = cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:_LONGEST_CAUSE]}…"
    report = report_path(store, alert.run) or dashboard_path(store)
    text = redact(f"{cause}\n\nNext step: {alert.next_step}\nReport: {report}")
    return _MENTION.sub("\\g<0>\u200b", text)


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
    work = Work(kind="notified", fingerprint=digest([alert.key, url])[:32], recipe={})
    receipt = store.path(work.kind, f"{work.fingerprint}.json")
    if files.exists(receipt):
        return None
    # The receipt comes last, so a run that is killed here repeats the message and does not lose it.
    with Lease(store) as lease:
        if not lease.claim(work) or files.exists(receipt):
            return None
        tone = _TONES.get(alert.kind, "warning")
        fault = _deliver(url, f"{spec.name}: {alert.title}", message(store, alert), tone)
        if fault is None:
            sent = {"alert": alert.key, "time": dt.datetime.now(dt.UTC).isoformat()}
            files.write_bytes(receipt, encode_document(sent))
        return fault


def _deliver(url: str, title: str, body: str, tone: str) -> str | None:
    import apprise  # it loads a hundred plugins, and most nights send nothing

    with _unlogged():
        service = apprise.Apprise()
        if not service.add(url):
            return "Apprise does not accept it as a URL"
        if not service.notify(body, title, tone, body_format="text", timeout=_TIMEOUT_SECONDS):
            return "the service could not be reached, or refused the message"
    return None


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    """Apprise and its HTTP client log parts of a URL, which `redact` would not recognise."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(before)
