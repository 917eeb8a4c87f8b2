#!/bin/sh
# Usage: install.sh airflow|beam|gpu|serve FOLDER
# Makes an image's virtual environment. Every version comes from the lock files.
set -eu
image=$1 folder=$2
cd "$(dirname "$0")/.."

celery="apache-airflow-providers-celery celery[redis] asyncpg"
case $image in
    airflow) packages=".[airflow,beam,trees,dask,s3,postgres,demo] $celery" ;;
    beam) packages=".[beam,dask,s3,postgres]" ;;
    gpu) packages=".[airflow,gpu,trees,s3,postgres] $celery" ;;
    serve) packages=".[serve,s3]" ;;
    *) echo "install.sh: the images are airflow, beam, gpu and serve" >&2; exit 2 ;;
esac

python3 -m venv "$folder"
"$folder/bin/python" -m pip install --quiet "$(grep '^uv==' requirements.lock)"
set -f  # the brackets are extras, not patterns
"$folder/bin/uv" pip install --quiet --python "$folder/bin/python" --reinstall-package headrace \
    --constraint requirements.lock --constraint requirements-gpu.lock \
    --constraint docker/extra.lock $packages
