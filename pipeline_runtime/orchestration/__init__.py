"""Specs as Airflow DAGs. These three names are public; all else here is private."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline_runtime.orchestration.dag import build_dag, build_dags, check_specs

__all__ = ["build_dag", "build_dags", "check_specs"]


def __getattr__(name: str) -> Any:
    # Loaded on first use: every Airflow process imports the plugin, and few of them build a DAG.
    if name in __all__:
        from pipeline_runtime.orchestration import dag

        return getattr(dag, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
