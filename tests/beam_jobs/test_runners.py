"""The shape of our Beam jobs, and how runners are chosen."""

import ast
import functools
import zipfile
from pathlib import Path

import pytest

from pipeline_runtime import DataError, HeadraceError, SpecError
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import write_spec

pytestmark = pytest.mark.slow
JOBS = Path(__file__).parents[2] / "beam_jobs"


def context_for(folder, *flags, **keys):
    spec = load_spec(write_spec(folder, **keys))
    return JobContext(spec, spec.open_store(), Reporter(), flags)


def test_only_the_chain_and_tfts_analysis_build_pipelines():
    def imports_beam(path):
        nodes = ast.walk(ast.parse(path.read_text()))
        names = [a.name for n in nodes if isinstance(n, ast.Import) for a in n.names]
        names += [n.module for n in ast.walk(ast.parse(path.read_text())) if hasattr(n, "module")]
        return any(name.startswith("apache_beam") for name in names)

    found = {str(path.relative_to(JOBS)) for path in JOBS.rglob("*.py") if imports_beam(path)}
    assert found == {"execution/chain.py", "execution/runners.py", "analyze/tft_analyzers.py"}


@pytest.mark.parametrize("merges", [0, 1, 2])
def test_the_chain_has_the_shape_that_dask_runs_correctly(tmp_path, merges):
    from beam_jobs.execution import chain
    from beam_jobs.execution.runners import Runner

    runner = Runner.of(context_for(tmp_path, "--runner=DaskRunner"))
    pipeline = chain.build(runner, "work", [chain.Task(list)] * 3, [zip] * merges, str(tmp_path))
    steps = pipeline.transforms_stack[0].parts
    assert len(steps) == 3 + 2 * merges
    assert all(len(step.outputs) == 1 and not step.side_inputs for step in steps)
    for before, step in zip(steps, steps[1:], strict=False):  # noqa: RUF007
        assert list(step.inputs) == list(before.outputs.values())


def refuse():
    raise DataError("no good")


def test_a_tasks_own_error_reaches_the_user(tmp_path):
    from beam_jobs.execution.chain import Task, run_tasks

    with pytest.raises(DataError, match=r"^no good$"):
        run_tasks(context_for(tmp_path), "work", [Task(refuse), Task(list)], returns=str)


def test_a_runner_that_drops_work_is_caught(tmp_path, monkeypatch):
    from beam_jobs.execution import chain

    lanes = chain._lanes
    monkeypatch.setattr(chain, "_lanes", lambda *given: lanes(*given)[1:])
    with pytest.raises(HeadraceError, match="only 1 of 2 `work` tasks"):
        chain.run_tasks(
            context_for(tmp_path, beam={"workers": 2}), "work", [chain.Task(list)] * 2, returns=str
        )


def test_flags_override_the_spec_and_our_package_is_shipped(tmp_path):
    from beam_jobs.execution.runners import Runner

    beam = {"runner": "dask", "options": {"parallelism": 2, "flink_master": "flink:8081"}}
    runner = Runner.of(
        context_for(tmp_path, "--runner", "FlinkRunner", "--parallelism=8", beam=beam)
    )
    options = runner.options(5).get_all_options()
    assert options["runner"].endswith(".FlinkRunner")
    assert (options["parallelism"], options["flink_master"]) == (8, "flink:8081")
    with zipfile.ZipFile(options["extra_packages"][0]) as package:
        names = package.namelist()
        (metadata,) = (name for name in names if name.endswith(".dist-info/METADATA"))
        assert b"Requires-Dist: tensorflow-transform==" in package.read(metadata)
    assert {"beam_jobs/materialize/job.py", "pipeline_runtime/store/store.py"} <= set(names)


def test_a_misspelt_flag_is_refused(tmp_path):
    from beam_jobs.execution.runners import Runner

    with pytest.raises(SpecError, match="no option --dask_adress"):
        Runner.of(context_for(tmp_path, "--runner=dask", "--dask_adress=x")).options(1)


def test_dataflow_needs_a_store_that_its_workers_reach(tmp_path):
    from beam_jobs.execution.runners import Runner

    with pytest.raises(SpecError, match="can't reach a local store"):
        Runner.of(context_for(tmp_path, beam={"runner": "dataflow"}))


def test_a_vocabulary_that_spills_is_exact(tmp_path, run_pipeline, monkeypatch):
    import collections

    import numpy as np

    from beam_jobs.analyze import vocabularies
    from tests.support.pipelines import write_csv

    words = [f"w{n}" for n in np.random.default_rng(0).zipf(1.2, 8000)]
    for day in range(4):
        rows = {"word": words[day::4], "click": [0, 1] * 1000}
        write_csv(tmp_path / f"data/2024-06-0{day + 1}.csv", rows)
    op = functools.partial(dict, op="vocabulary", column="word")
    context = context_for(
        tmp_path,
        columns={"word": "string", "click": "int"},
        features={"all": op(), "some": op(min_count=3), "top": op(top_k=40)},
        split={"validation": {"fraction": 0}, "test": {"fraction": 0}},
    )
    run_pipeline(context.spec.path, until="ingest")
    monkeypatch.setattr(vocabularies, "ENTRIES_PER_TASK", 300)
    summaries = list(context.store.artifacts(SUMMARY))
    found = vocabularies.build_vocabularies(context, summaries, {"word": 8000}, str(tmp_path / "v"))
    counts = collections.Counter(words)
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    assert {name: Path(file.path).read_text().split() for name, file in found.items()} == {
        "all": ranked,
        "some": [word for word in ranked if counts[word] >= 3],
        "top": ranked[:40],
    }
