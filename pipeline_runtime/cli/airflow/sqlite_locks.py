"""Makes Airflow's processes queue for their SQLite file, where they would fail on its lock."""

import sqlite3
from typing import Any

from sqlalchemy import Engine, event

_PATIENCE_SECONDS = 60


def queue_for_locks() -> None:
    """Called from `airflow_local_settings`, before Airflow opens its database."""
    event.listen(Engine, "connect", _be_patient)
    event.listen(Engine, "savepoint", _lock_first)


def _be_patient(connection: Any, _: object) -> None:
    if isinstance(connection, sqlite3.Connection):
        connection.execute(f"PRAGMA busy_timeout = {_PATIENCE_SECONDS * 1000}")


def _lock_first(connection: Any, _: object) -> None:
    # A transaction that has read, and then writes while another does, fails with no wait.
    # Creating a backfill is one, in a savepoint, and the scheduler writes every second.
    driver = connection.connection.dbapi_connection
    if isinstance(driver, sqlite3.Connection) and not driver.in_transaction:
        driver.execute("BEGIN IMMEDIATE")
