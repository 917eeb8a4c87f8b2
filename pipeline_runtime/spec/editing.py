"""Sets keys in a spec's text, and leaves the rest of it as it is, comments included."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from pipeline_runtime.errors import SpecError

_ALIAS = "alias"


class _Composer(yaml.SafeLoader):
    """Gives an alias a node of its own, in its own place, where YAML gives the anchor's."""

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        if not self.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        alias = self.get_event()
        return yaml.ScalarNode(_ALIAS, "", alias.start_mark, alias.end_mark)


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_flow(each)}' for key, each in value.items())}}}"
    return json.dumps(value)


def _end(node: yaml.Node) -> int:
    """A block's own end mark lies past the comments that follow it."""
    if isinstance(node, yaml.ScalarNode) or getattr(node, "flow_style", False):
        return int(node.end_mark.index)
    return _end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])


def _with_key(text: str, node: yaml.MappingNode, path: Sequence[str], value: Any) -> str:
    key, old = next((pair for pair in node.value if pair[0].value == path[0]), (None, None))
    if old and old.tag == _ALIAS:
        raise SpecError(f"`{path[0]}` is a YAML alias, which can't be edited. Write it out.")
    if isinstance(old, yaml.MappingNode) and path[1:]:
        return _with_key(text, old, path[1:], value)
    for name in reversed(path[1:]):
        value = {name: value}
    entry, end = f"{path[0]}: {_flow(value)}", _end(node)
    if key and old:
        return text[: key.start_mark.index] + entry + text[_end(old) :]
    if node.flow_style:
        end = _end(node.value[-1][1]) if node.value else end - 1
        return text[:end] + (", " if node.value else "") + entry + text[end:]
    end = text.index("\n", end - 1)
    return f"{text[:end]}\n{' ' * node.value[0][0].start_mark.column}{entry}{text[end:]}"


def with_keys(text: str, values: Mapping[str, Any]) -> str:
    """`values` are by a dotted path, such as `model.leaves`."""
    text = text if text.endswith("\n") else f"{text}\n"
    for path, value in values.items():
        root = yaml.compose(text, _Composer)
        assert isinstance(root, yaml.MappingNode)
        text = _with_key(text, root, path.split("."), value)
    return text
