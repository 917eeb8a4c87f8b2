#!/bin/sh
# Rewrites extra.lock: the pins of what only the images need. Run it after `make lock`.
set -eu
cd "$(dirname "$0")/.."
pins=$(printf '%s\n' apache-airflow-providers-celery 'celery[redis]' asyncpg |
    .venv/bin/uv pip compile - --constraint requirements.lock --quiet --no-header --no-annotate \
        --python-version 3.11 --python-platform x86_64-manylinux_2_28)
echo "$pins" | awk -F== 'NR == FNR { locked[$1]; next } !($1 in locked)' requirements.lock - \
    > docker/extra.lock
