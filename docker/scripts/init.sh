#!/bin/sh
# Runs before Airflow at each start, and keeps whatever is there already.
set -eu
airflow db migrate
airflow pools get gpu > /dev/null 2>&1 || airflow pools set gpu 1 "One slot for each GPU worker"
# A task that waits for a pool has no deadline. One that waits for a worker fails after 10 minutes.
airflow pools set default_pool "$WORKER_SLOTS" "One slot for each of the worker's"
mkdir -p "$HEADRACE_STORE/$SERVED_PIPELINE/serving"
python "$(dirname "$0")/upload_flights.py"
