"""What `/metrics` gives to Prometheus, beside the process's own memory and CPU time."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

REQUESTS = Counter("headrace_requests", "Predict requests, by status code.", ["code"])
SECONDS = Histogram("headrace_request_seconds", "Time to answer with scores.", buckets=_SECONDS)
BATCH_ROWS = Histogram(
    "headrace_batch_rows", "Rows in one call to the model.", buckets=[4**n for n in range(7)]
)
QUEUED = Gauge("headrace_queued_requests", "Requests that wait for their scores.")
MODEL = Gauge("headrace_model_info", "The model that answers.", ["model", "version", "date"])
LOAD_FAILURES = Counter("headrace_load_failures", "Failures to find or load a new version.")
LOGGED_ROWS = Counter("headrace_logged_rows", "Rows written to the request log.")
DROPPED_ROWS = Counter("headrace_log_dropped_rows", "Sampled rows that could not be written.")
