"""Airflow's engine for its SQLite file, whose writers queue where they would fail on its lock."""

from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event

_PATIENCE_SECONDS = 60


def create_metadata_engine(
    url: str, *, engine_args: dict[str, Any], connect_args: dict[str, Any]
) -> Engine:
    """Airflow takes this from `airflow_local_settings`, in place of its own."""
    patient = {**connect_args, "timeout": _PATIENCE_SECONDS}
    engine = create_engine(url, connect_args=patient, **engine_args)
    event.listen(engine, "savepoint", _lock_first)
    return engine


def _lock_first(connection: Connection, _: object) -> None:
    # A transaction that has read, and then writes while another does, fails with no wait.
    # Creating a backfill is one, in a savepoint, and the scheduler writes every second.
    driver: Any = connection.connection.dbapi_connection
    if not driver.in_transaction:
        driver.execute("BEGIN IMMEDIATE")
