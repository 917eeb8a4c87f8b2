"""Keeps secrets out of messages, logs, manifests and reports."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

MASK = "***"
# Of a variable, a setting or a URL's option. `odbc_connect` holds a whole connection string.
_SECRET_NAME = re.compile(
    r"pass|pwd|secret|token|credential|signature|authorization|connection.?string|odbc_connect"
    r"|(^|[_.-]|api|access|private)(key|pw|sig|sas|auth)$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)(?!\$\{\w+\}@)[^\s/]+(@)")
# In a URL, a flag or a connection string, which may itself be part of a query.
_SETTING = re.compile(r"(?:(?<=[?&;'])|(?<=--)|(?<= )(?=password=))([\w.-]+)=(?!\$\{)([^&;\s\"']+)")
_FOLDERS = ("PWD", "OLDPWD")  # the shell's, and no passwords
_SHORTEST = 4  # masking a shorter value would garble ordinary text

_values: set[str] = set()


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and name not in _FOLDERS


def remember(name: str, value: str) -> None:
    """Note the value of a variable or a setting, if its name says that it is secret."""
    if is_secret_name(name):
        hide(value)


def remember_settings(text: str) -> None:
    """Note the secrets among a URL's options or in a flag, as they are written and decoded."""
    for name, value in _SETTING.findall(text):
        remember(name, value)
        remember(name, unquote(value))


def hide(value: str) -> None:
    """Have `redact` mask this text wherever it appears."""
    if len(value.strip()) >= _SHORTEST:
        _values.add(value)


def masked_settings(text: str) -> str:
    """Mask what is a secret by its place in the text, whatever has been given to `hide`."""
    text = _URL_PASSWORD.sub(rf"\1{MASK}\2", text)
    return _SETTING.sub(lambda at: f"{at[1]}={MASK}" if is_secret_name(at[1]) else at[0], text)


def masked_flags(flags: Sequence[str]) -> tuple[str, ...]:
    """Of a command line, where a value follows its flag after `=` or stands by itself."""
    found = []
    for before, flag in zip(["", *flags], flags, strict=False):
        name, _, value = flag.partition("=")
        if flag.startswith("-") and value and is_secret_name(name):
            hide(value)
            flag = f"{name}={MASK}"
        elif before.startswith("-") and "=" not in before and is_secret_name(before):
            hide(flag)
            flag = MASK
        found.append(masked_settings(flag))
    return tuple(found)


def redact(text: str) -> str:
    """Mask passwords in URLs, and the values given to `hide`."""
    for value in sorted(_values, key=len, reverse=True):
        text = text.replace(value, MASK)
    return masked_settings(text)
