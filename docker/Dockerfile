# Build from the repository's root:  docker build -f docker/Dockerfile --target airflow .
FROM python:3.11-slim-bookworm AS base
# LightGBM needs OpenMP, which its wheel does not hold.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 1000 --create-home headrace \
    && mkdir -p /store /opt/airflow/logs \
    && chown -R headrace /store /opt/airflow
ENV PATH=/opt/venv/bin:$PATH AIRFLOW_HOME=/opt/airflow UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
COPY docker/scripts /opt/headrace/scripts
COPY dags/headrace_dags.py dags/headrace_errors.py dags/.airflowignore /opt/airflow/dags/
# The probes of Airflow's own Helm chart run their commands through this.
RUN printf '#!/bin/sh\nexec "$@"\n' > /entrypoint && chmod +x /entrypoint
WORKDIR /home/headrace

# Airflow's own processes, and the worker of every step but training.
FROM base AS airflow
RUN --mount=target=/src --mount=type=cache,target=/root/.cache /src/docker/install.sh airflow /opt/venv
USER 1000
CMD ["airflow", "version"]

# A worker of the cluster that runs the Beam jobs.
FROM base AS beam
RUN --mount=target=/src --mount=type=cache,target=/root/.cache /src/docker/install.sh beam /opt/venv
USER 1000
CMD ["dask", "worker", "--help"]

# The worker of the training queue. CUDA comes as wheels; the host supplies only the driver.
FROM base AS gpu
RUN --mount=target=/src --mount=type=cache,target=/root/.cache /src/docker/install.sh gpu /opt/venv
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
CMD ["airflow", "celery", "worker", "--queues", "gpu", "--concurrency", "1"]

# The model server. Its argument is a spec or a serving folder, and it needs HEADRACE_TOKEN.
FROM base AS serve
RUN --mount=target=/src --mount=type=cache,target=/root/.cache /src/docker/install.sh serve /opt/venv
USER 1000
EXPOSE 8501
ENTRYPOINT ["headrace", "serve", "--host", "0.0.0.0"]
