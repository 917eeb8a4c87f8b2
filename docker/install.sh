#!/bin/sh
# Usage: install.sh airflow|beam|gpu|serve FOLDER
# Makes an image's virtual environment. Every version comes from the lock files.
set -eu
image=$1 folder=$2
cd "$(dirname "$0")/.."

celery="apache-airflow-providers-celery celery[redis] asyncpg"
stores=s3,gcs,azure
data=beam,dask,postgres,delta,iceberg,$stores
without=libclang  # TensorFlow asks for it, but never loads it
case $image in
    airflow) packages=".[kubernetes,trees,demo,$data] $celery" ;;
    beam) packages=".[$data]" ;;
    gpu) packages=".[kubernetes,gpu,trees,$data] $celery" ;;
    serve) packages=".[serve,$stores]" ;;
    *) echo "install.sh: the images are airflow, beam, gpu and serve" >&2; exit 2 ;;
esac

if [ "$image" = serve ] && [ "$(uname -m)" = x86_64 ]; then  # the same, without kernels for GPUs
    packages="$packages $(sed -n 's/^tensorflow==/tensorflow-cpu==/p' requirements.lock)"
    without="$without tensorflow"
fi

tools=$(mktemp -d)
trap 'rm -r "$tools"' EXIT
python3 -m venv "$tools"
"$tools/bin/python" -m pip install --quiet "$(grep '^uv==' requirements.lock)"
printf '%s\n' $without > "$tools/without"
python3 -m venv --without-pip "$folder"
set -f  # the brackets are extras, not patterns
"$tools/bin/uv" pip install --quiet --python "$folder/bin/python" --reinstall-package headrace \
    --constraint requirements.lock --constraint requirements-gpu.lock \
    --constraint docker/extra.lock --excludes "$tools/without" $packages
set +f
# Headers, for building extensions.
rm -r "$folder"/lib/*/site-packages/tensorflow/include "$folder"/lib/*/site-packages/pyarrow/include
