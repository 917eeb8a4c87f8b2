"""The rows, statistics and labels of `benchmarks.entities`, as a DuckDB script would make them.

python -m benchmarks.rivals.duckdb_entities EVENTS_FOLDER OUTPUT.parquet
"""

import sys

import duckdb

STATISTICS = {
    "count": "coalesce(sum(n) FILTER ({0}), 0)::BIGINT",
    "sum": "coalesce(sum(total) FILTER ({0}), 0)",
    "mean": "sum(total) FILTER ({0}) / sum(n) FILTER ({0})",
    "active_days": "count(*) FILTER ({0})",
    "days_since": "min(age) FILTER ({0})",
}
COLUMNS = ", ".join(
    f"{sql.format(f'age BETWEEN 1 AND {days}')} AS spend_{name}_{days}d"
    for days in (7, 28, 91)
    for name, sql in STATISTICS.items()
)
QUERY = f"""
WITH daily AS MATERIALIZED (
    SELECT customer, ts::DATE AS day, count(*) AS n, sum(amount) AS total
    FROM read_parquet($events) GROUP BY ALL
),
cutoffs AS (
    SELECT DISTINCT day AS cutoff, max(day) OVER () - day AS left_over FROM daily
    QUALIFY left_over < 84 AND (day - DATE '1970-01-01') % 14 = 0
),
aged AS (SELECT *, cutoff - day AS age FROM daily, cutoffs WHERE age BETWEEN -13 AND 91)
SELECT customer, cutoff, IF(left_over >= 13, (min(age) < 1)::INT, NULL) AS label, {COLUMNS}
FROM aged GROUP BY customer, cutoff, left_over HAVING bool_or(age BETWEEN 1 AND 56)
"""

if __name__ == "__main__":
    duckdb.sql(QUERY, params={"events": f"{sys.argv[1]}/*.parquet"}).write_parquet(sys.argv[2])
