"""Shows the broken specs in pipelines/ as an import error.

It is a file of its own because Airflow drops every DAG of a file that raises.
"""

from pathlib import Path

from pipeline_runtime.orchestration import check_specs

check_specs(Path(__file__).parent / "pipelines")
