"""`airflow`: settings of the pipeline's DAG."""

from pipeline_runtime.core.frozen import Frozen


class Airflow(Frozen):
    retries: int = 2
