"""Keeps secrets out of messages, logs, manifests and reports."""

import re

_MASK = "***"
_SECRET_NAME = re.compile(r"pass|pwd|secret|token|credential|(^|_)(key|pw)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)(?!\$\{\w+\}@)[^\s/]+(@)")
_URL_OPTION = re.compile(r"([?&;]\w*(?:password|pwd|secret|token)=)(?!\$\{)[^&;\s\"']+", re.I)
_FOLDERS = ("PWD", "OLDPWD")  # the shell's, and no passwords
_SHORTEST = 4  # masking a shorter value would garble ordinary text

_values: set[str] = set()


def remember(name: str, value: str) -> None:
    """Note an environment variable that a spec has read, if its name says that it is secret."""
    if _SECRET_NAME.search(name) and name not in _FOLDERS:
        hide(value)


def hide(value: str) -> None:
    """Have `redact` mask this text wherever it appears."""
    if len(value.strip()) >= _SHORTEST:
        _values.add(value)


def redact(text: str) -> str:
    """Mask passwords in URLs, and the values given to `hide`."""
    for value in sorted(_values, key=len, reverse=True):
        text = text.replace(value, _MASK)
    text = _URL_PASSWORD.sub(rf"\1{_MASK}\2", text)
    return _URL_OPTION.sub(rf"\1{_MASK}", text)
