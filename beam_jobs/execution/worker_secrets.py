"""Keeps secrets out of a job's graph, which runners upload, store and show.

A secret travels as the spec writes it, `${NAME}` and all, and the worker that uses it fills that in
from its own environment.
"""

import io
import os
import pickle
import re
import socket
from typing import Any

import yaml
from pydantic import SecretStr

from pipeline_runtime.errors import SpecError
from pipeline_runtime.secrets import redact

_VARIABLE = re.compile(r"\$\{(\w+)\}")


class _FromEnvironment(SecretStr):
    def get_secret_value(self) -> str:
        template = super().get_secret_value()
        for name in _VARIABLE.findall(template):
            if name not in os.environ:
                raise SpecError(
                    f"${{{name}}} is not set on the Beam worker {socket.gethostname()}. Secrets "
                    "are not sent with a job, so set it in every worker's environment."
                )
        return _filled(template)


def _filled(template: str) -> str:
    return _VARIABLE.sub(lambda found: os.environ.get(found[1], found[0]), template)


def templates(spec_text: str) -> dict[str, str]:
    """Each of the spec's values that uses a variable, with how it is written."""
    scalars = (e.value for e in yaml.parse(spec_text) if isinstance(e, yaml.ScalarEvent))
    return {_filled(text): text for text in scalars if _VARIABLE.search(text)}


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, written: dict[str, str], is_stored: bool) -> None:
        super().__init__(file)
        self._written, self._is_stored = written, is_stored

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, SecretStr) or value.get_secret_value().startswith("sqlite"):
            return NotImplemented
        template = self._written.get(value.get_secret_value(), value.get_secret_value())
        if self._is_stored and redact(template) != template:
            raise SpecError(
                f"The password in {redact(template)} would be uploaded with the Beam job. Write "
                "it as ${NAME}, and set that variable here and on every worker."
            )
        return _FromEnvironment, (template,)


def dumps(value: Any, written: dict[str, str], *, is_stored: bool) -> bytes:
    """Pickle `value`. If the result `is_stored`, a password in the spec's own text is refused."""
    file = io.BytesIO()
    _Pickler(file, written, is_stored).dump(value)
    return file.getvalue()
