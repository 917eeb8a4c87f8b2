import pytest

from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.planning.plan import make_plan
from pipeline_runtime.rows.tables import plain_table, read_rows, row_paths
from pipeline_runtime.runs.record import RunRecord
from pipeline_runtime.spec import load_spec


@pytest.fixture(scope="session")
def enriched_rows():
    """A run's rows with their made columns, by partition."""

    def read(spec_path, result, store=None):
        spec = load_spec(spec_path)
        store = spec.open_store(store)
        plan = make_plan(
            spec, result.date, RunRecord(store, result.run).request().partitions, store
        )
        return {
            each.partition.date: [
                row
                for paths in row_paths(store, SUMMARY.recipe_of(each.summary))
                for row in plain_table(read_rows(paths)).to_pylist()
            ]
            for each in plan.enriched
        }

    return read
