"""An Airflow DAG for each good spec in pipelines/."""

from pathlib import Path

from pipeline_runtime.orchestration import build_dags

dags = build_dags(Path(__file__).parent / "pipelines")
