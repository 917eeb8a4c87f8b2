"""The keys of a spec that can hold a secret, and its text without them, as it is stored.

A value is masked by its place in the YAML, so its length and its quoting make no difference.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from pipeline_runtime import secrets
from pipeline_runtime.secrets import MASK

Where = tuple[str, ...]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # as the spec was read
_VARIABLE = re.compile(r"\$\{\w+\}")
# Catalogs have many properties, and new ones come. So all but these are taken as secret.
_PLAIN_PROPERTIES = re.compile(
    r"name|type|uri|warehouse|prefix|scope|py-\w+-impl|init_catalog_tables|echo|pool_pre_ping"
    r"|oauth2-server-uri|.*[.-](endpoint|region|timeout|enabled|account-name|project-id)"
)
# Up to the last @, since a password that is not escaped may hold anything.
_PASSWORD = re.compile(r"(://[^/:@]*:)(.+)(?=@[^@]*$)", re.DOTALL)
_IN_COMMENT = re.compile(r"([\w.-]+)([\"']?\s*[:=]\s*)(?![\"']?\$\{|[{\[]|\S*:\s)(\S+)")
# All of a notification's URL is secret, and its scheme can be almost any.
_URL_IN_COMMENT = re.compile(r"(?<![\w+])(?!https?:|s3:|gs:|postgres|mysql|sqlite)([\w+]+://)\S+")
_ANCHOR = re.compile(r"(?:[&!]\S*\s+)*")


def _is_secret(where: Where) -> bool:
    """Whether the whole value of this key is one."""
    if where[:2] in (("notify", "urls"), ("tracking", "mlflow")):
        return True
    if where[-3:-1] == ("source", "catalog"):
        return not _PLAIN_PROPERTIES.fullmatch(where[-1])
    return where[:2] == ("beam", "options") and secrets.is_secret_name(where[-1])


def _is_url(where: Where) -> bool:
    return where[-2:] in (("source", "url"), ("catalog", "uri"))


def remember(value: Any, where: Where = ()) -> None:
    """Have `redact` mask the secrets among a spec's keys, whatever variable they came from."""
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            remember(each, (*where, str(key)))
    elif _is_secret(where):
        secrets.hide(value)
    elif _is_url(where):
        secrets.remember_settings(value)
        # Any other password may be an ordinary word, and `redact` finds it within its URL.
        if (found := _PASSWORD.search(value)) and re.search(r"[\s/]", found[2]):
            secrets.hide(found[2])


def _scalars(node: yaml.Node, where: Where = ()) -> Iterator[tuple[Where, yaml.Node]]:
    """A value that has aliases is given for each of its places."""
    if isinstance(node, yaml.ScalarNode):
        yield where, node
    elif isinstance(node, yaml.SequenceNode):
        for number, item in enumerate(node.value):
            yield from _scalars(item, (*where, str(number)))
    else:
        for key, value in node.value:
            if not key.tag.endswith(":merge"):
                yield from _scalars(value, (*where, key.value))
                continue
            for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                yield from _scalars(other, where)


def _masked(where: Where, value: str) -> str:
    if _is_secret(where):
        return MASK if _VARIABLE.sub("", value).strip() else value
    if _is_url(where) and (found := _PASSWORD.search(value)) and _VARIABLE.sub("", found[2]):
        value = value[: found.end(1)] + MASK + value[found.end() :]
    return secrets.masked_settings(value)


def _between_values(text: str) -> str:
    """Comments are here, and a secret may have been commented out."""

    def without_secrets(comment: re.Match[str]) -> str:
        masked = _IN_COMMENT.sub(
            lambda at: f"{at[1]}{at[2]}{MASK}" if _is_named_secret(at[1]) else at[0], comment[0]
        )
        return secrets.masked_settings(_URL_IN_COMMENT.sub(rf"\1{MASK}", masked))

    return re.sub(r"(?<!\S)#.*", without_secrets, text)


def _is_named_secret(name: str) -> bool:
    return secrets.is_secret_name(name) and name != "key"  # that one is a table's


def _rewritten(text: str, nodes: list[yaml.Node], values: dict[yaml.Node, str]) -> Iterator[str]:
    """The text in pieces, of which every second one is a value."""
    end = 0
    for node in sorted(set(nodes), key=lambda each: each.start_mark.index):
        yield text[end : node.start_mark.index]
        written, end = text[node.start_mark.index : node.end_mark.index], node.end_mark.index
        if node in values:
            anchor = _ANCHOR.match(written)
            spaces = written[len(written.rstrip()) :]
            written = f"{anchor[0] if anchor else ''}{json.dumps(values[node])}{spaces}"
        yield written
    yield text[end:]


def _parsed(text: str) -> list[tuple[Where, yaml.Node]]:
    root = yaml.compose(text, _LOADER)
    return list(_scalars(root)) if root else []


def masked(text: str) -> str:
    """The text of a valid spec as it may be stored. It is still valid YAML."""
    scalars, values = _parsed(text), dict[yaml.Node, str]()
    for where, node in scalars:
        if (safe := _masked(where, node.value)) != node.value and values.get(node) != MASK:
            values[node] = safe
    pieces = _rewritten(text, [node for _, node in scalars], values)
    return "".join(each if at % 2 else _between_values(each) for at, each in enumerate(pieces))


def _held_a_secret(where: Where, stored: str) -> bool:
    """By its place, since stars can be a user's own text, as in `null_values`."""
    filled = stored.replace(MASK, "x")
    return _masked(where, filled) != filled


def unmasked(stored: str, today: str) -> str | None:
    """A stored spec with the secrets of today's. None if today's lacks one of them."""
    try:
        scalars = _parsed(stored)
    except yaml.YAMLError:  # an older release left its masks unquoted
        return None
    now, values = {where: node.value for where, node in _parsed(today)}, {}
    for where, node in scalars:
        if _held_a_secret(where, node.value):
            if where not in now or _masked(where, now[where]) != node.value:
                return None
            values[node] = now[where]
    return "".join(_rewritten(stored, [node for _, node in scalars], values))
