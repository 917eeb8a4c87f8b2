#!/bin/sh
# Usage: make-env.sh [FILE]
# Writes random secrets for compose.yaml, by default to .env beside it. It never overwrites them.
set -eu
file=${1:-$(dirname "$0")/.env}
if [ ! -e "$file" ]; then
    umask 077
    {
        for name in AIRFLOW_PASSWORD JWT_SECRET API_SECRET POSTGRES_PASSWORD REDIS_PASSWORD \
            S3_ACCESS_KEY S3_SECRET_KEY; do
            echo "$name=$(od -An -v -N32 -tx1 /dev/urandom | tr -d ' \n')"
        done
        echo "FERNET_KEY=$(head -c32 /dev/urandom | base64 | tr '+/' '-_')"
    } > "$file"
fi
echo "The secrets are in $file. Log in to Airflow as admin, with AIRFLOW_PASSWORD."
