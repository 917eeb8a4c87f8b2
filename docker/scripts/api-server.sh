#!/bin/sh
# Airflow reads passwords from a file alone, and would otherwise make one up and log it.
set -eu
umask 077
python -c 'import json, os; print(json.dumps({"admin": os.environ["AIRFLOW_PASSWORD"]}))' \
    > "$AIRFLOW_HOME/simple_auth_manager_passwords.json.generated"
exec airflow api-server
