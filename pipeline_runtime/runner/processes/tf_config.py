"""This process's place among the training workers that TF_CONFIG lists."""

import json
import os
from dataclasses import dataclass

from pipeline_runtime.errors import SpecError

_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


@dataclass(frozen=True)
class Task:
    addresses: tuple[str, ...]  # the chief's first
    index: int


def this_task() -> Task | None:
    """None where one process trains alone."""
    text = os.environ.get("TF_CONFIG", "").strip()
    try:
        config = json.loads(text or "{}")
        jobs = config.get("cluster", {})
        addresses = (*jobs.get("chief", ()), *jobs.get("worker", ()))
        if len(addresses) < 2:
            return None
        kind, index = config["task"]["type"], int(config["task"]["index"])
        ported = all(address.rpartition(":")[2].isdigit() for address in addresses)
        if ported and kind in ("chief", "worker") and index >= 0:
            return Task(addresses, addresses.index(jobs[kind][index]))
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise SpecError(f"TF_CONFIG must list workers and name one of them, as in {_EXAMPLE}")


def require_chief() -> None:
    if (task := this_task()) and task.index:
        raise SpecError(
            f"TF_CONFIG makes this worker {task.index}, and only the chief runs the pipeline. "
            "Start `headrace assist SPEC` here instead."
        )
