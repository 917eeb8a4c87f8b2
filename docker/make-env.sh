#!/bin/sh
# Usage: make-env.sh [FILE]
# Writes random secrets for compose.yaml, by default to .env beside it. It adds only missing ones.
set -eu
file=${1:-$(dirname "$0")/.env}
umask 077
add() { grep -qs "^$1=" "$file" || printf '\n%s=%s\n' "$1" "$2" >> "$file"; }
for name in AIRFLOW_PASSWORD JWT_SECRET API_SECRET POSTGRES_PASSWORD REDIS_PASSWORD \
    S3_ACCESS_KEY S3_SECRET_KEY HEADRACE_TOKEN; do
    add "$name" "$(od -An -v -N32 -tx1 /dev/urandom | tr -d ' \n')"
done
add FERNET_KEY "$(head -c32 /dev/urandom | base64 | tr '+/' '-_')"
echo "The secrets are in $file. Log in to Airflow as admin, with AIRFLOW_PASSWORD."
