"""Which Beam runner does the work, and with what options. Flags override the spec."""

import argparse
import contextlib
import importlib
import logging
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

from beam_jobs.execution import shipping, worker_secrets
from pipeline_runtime.cpus import cores
from pipeline_runtime.errors import SpecError
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.store import files

# In full, since Beam would take `DirectRunner` to mean Prism, and try to download that.
_CLASSES = {
    "embedded": "apache_beam.runners.portability.fn_api_runner.FnApiRunner",
    "dask": "apache_beam.runners.dask.dask_runner.DaskRunner",
    "dataflow": "apache_beam.runners.dataflow.dataflow_runner.DataflowRunner",
    "flink": "apache_beam.runners.portability.flink_runner.FlinkRunner",
    "spark": "apache_beam.runners.portability.spark_runner.SparkRunner",
    "portable": "apache_beam.runners.portability.portable_runner.PortableRunner",
}
_FN_RUNNER_LOG = "apache_beam.runners.portability.fn_api_runner.fn_runner"
_ALIASES = {"direct": "embedded"}
_SWITCHED = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LONGEST_JOB_NAME = 63


def _is_not_about_modes(record: logging.LogRecord) -> bool:
    return "direct_running_mode should be" not in str(record.msg)


def _as_flags(options: Mapping[str, str]) -> Iterator[str]:
    """Beam's switches take no value, and one that is on by default has another to turn it off."""
    if not options:
        return
    parsers: list[argparse.ArgumentParser] = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    known = {flag: action for action in parsers[0]._actions for flag in action.option_strings}
    for key, value in options.items():
        flag, is_on = f"--{key}", _SWITCHED.get(value.lower())
        action = known.get(flag) or known.get(f"--no_{key}")
        if action is None or action.nargs != 0 or is_on is None:
            yield flag if action is None and value == "true" else f"{flag}={value}"
            continue
        wanted = action.const == (is_on == (flag in known))
        # With no switch that gives the wanted value, that value is the default.
        same = [f for f, each in known.items() if (each.dest, each.const) == (action.dest, wanted)]
        yield from same[:1]


@dataclass(frozen=True)
class Runner:
    name: str
    flags: tuple[str, ...]
    threads: int
    job_name: str | None
    modules: frozenset[str]  # that workers import for this spec
    written: dict[str, str]  # see `worker_secrets.templates`

    @classmethod
    def of(cls, context: JobContext) -> "Runner":
        spec = context.spec
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("--runner", default=spec.beam.runner)
        parser.add_argument("--direct_num_workers", type=int, default=spec.beam.workers)
        parser.add_argument("--job_name")
        try:
            given = [*_as_flags(spec.beam.options), *context.beam_flags]
            ours, rest = parser.parse_known_args(given)
        except argparse.ArgumentError as error:
            raise SpecError(f"Beam flags: {error}.") from None
        name = ours.runner.rsplit(".", 1)[-1].lower().removesuffix("runner")
        name = _ALIASES.get(name, name)
        if name not in _CLASSES:
            raise SpecError(
                f"{ours.runner!r} is not a runner. Set `beam.runner` or --runner to one of: "
                f"{', '.join(_CLASSES)}."
            )
        if name == "dataflow" and files.is_local(context.store.root):
            raise SpecError("Dataflow's workers can't reach a local store. Give `store` a URI.")
        is_local = name == "embedded"
        return cls(
            name,
            tuple(rest),
            ours.direct_num_workers or cores(),
            ours.job_name,
            frozenset() if is_local else shipping.modules_for(spec, context.store.root),
            {} if is_local else worker_secrets.templates(spec.text),
        )

    @property
    def is_embedded(self) -> bool:
        return self.name == "embedded"

    def _has(self, *names: str) -> bool:
        return any(flag.split("=")[0].removeprefix("--") in names for flag in self.flags)

    def pickled(self, value: Any) -> bytes:
        """For a worker in another process. Dask alone keeps no copy of a job's graph."""
        return worker_secrets.dumps(value, self.written, is_stored=self.name != "dask")

    def options(self, elements: int, job: str = "job") -> PipelineOptions:
        """For a job that starts from this many elements."""
        flags = [f"--runner={_CLASSES[self.name]}"]
        if self.job_name:  # Dataflow refuses a name that a running job has
            end = f"-{re.sub('[^a-z0-9]+', '-', job.lower())}-{uuid.uuid4().hex[:8]}"
            flags += [f"--job_name={self.job_name[: _LONGEST_JOB_NAME - len(end)]}{end}"]
        if self.is_embedded:
            # These workers are threads, which hand their tasks to `forks`. Beam's other modes open
            # gRPC ports on every interface, and import everything again in each process.
            logging.getLogger(_FN_RUNNER_LOG).addFilter(_is_not_about_modes)
            flags += [f"--direct_num_workers={min(self.threads, elements)}"]
        elif self.name == "dask":
            if not self._has("dask_npartitions", "dask_partition_size"):
                flags += [f"--dask_npartitions={min(elements, 1000)}"]
        else:
            with contextlib.suppress(ImportError):  # for staging; the child starts without it
                importlib.import_module("apache_beam.io.gcp.gcsfilesystem")
            if not self._has("sdk_container_image", "environment_config"):
                flags += [shipping.flag(self.modules)]
        options = PipelineOptions([*flags, *self.flags], save_main_session=False)
        if self.flags:
            self._require_understood(options)
        return options

    def _require_understood(self, options: PipelineOptions) -> None:
        """Beam drops an unknown flag, and a mistyped address would start a cluster of its own."""
        importlib.import_module(_CLASSES[self.name].rpartition(".")[0])  # it declares its options
        try:
            given, known = (
                options.get_all_options(retain_unknown_options=r) for r in (True, False)
            )
        except SystemExit:  # how argparse refuses a value
            raise SpecError(f"Beam refused one of these flags: {' '.join(self.flags)}") from None
        # The other runners pass unknown options on to their own services.
        if self.name in ("embedded", "dask") and (unknown := given.keys() - known.keys()):
            raise SpecError(
                f"The {self.name} runner has no option --{min(unknown)}. Check `beam` in the spec, "
                "and the flags after `--`."
            )
