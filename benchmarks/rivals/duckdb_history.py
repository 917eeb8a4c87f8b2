"""Six statistics of each key's last 30 days, for each event, as a DuckDB script would make them.

python -m benchmarks.rivals.duckdb_history EVENTS_FOLDER OUTPUT.parquet
"""

import sys

import duckdb

QUERY = """
WITH events AS MATERIALIZED (SELECT *, CAST(ts AS DATE) AS day FROM read_parquet($events)),
daily AS (
    SELECT card, day, count(amount) AS n, sum(amount::DOUBLE) AS total,
        sum(amount::DOUBLE * amount) AS squares, min(amount) AS low, max(amount) AS high
    FROM events GROUP BY card, day
),
spans AS (
    SELECT card, day, coalesce(sum(n) OVER span, 0)::BIGINT AS n, sum(total) OVER span AS total,
        sum(squares) OVER span AS squares, min(low) OVER span AS low, max(high) OVER span AS high
    FROM daily
    WINDOW span AS (
        PARTITION BY card ORDER BY day
        RANGE BETWEEN INTERVAL 30 DAYS PRECEDING AND INTERVAL 1 DAY PRECEDING
    )
)
SELECT events.*, n AS spend_count_30d, coalesce(total, 0)::FLOAT AS spend_sum_30d,
    (total / n)::FLOAT AS spend_mean_30d,
    CASE WHEN n > 0 THEN sqrt(greatest(squares / n - (total / n) ** 2, 0))::FLOAT END
        AS spend_std_30d,
    low AS spend_min_30d, high AS spend_max_30d
FROM events JOIN spans USING (card, day)
"""

if __name__ == "__main__":
    duckdb.sql(QUERY, params={"events": f"{sys.argv[1]}/*.parquet"}).write_parquet(sys.argv[2])
