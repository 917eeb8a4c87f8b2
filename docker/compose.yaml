# Headrace on one host. First run make-env.sh, which writes the secrets; none has a default.
# Add compose.gpu.yaml to give the training worker a GPU. See docs/deployment.md.
name: headrace

x-s3: &s3
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run docker/make-env.sh}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run docker/make-env.sh}

x-data: &data
  <<: *s3
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  HEADRACE_STORE: /store
  DASK_SCHEDULER: tcp://dask-scheduler:8786

# Workers run users' code, so they get neither the database nor the keys that sign tokens.
x-worker-environment: &worker-environment
  <<: *data
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACKS: "false"
  AIRFLOW__CORE__HOSTNAME_CALLABLE: socket.gethostname
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CELERY__BROKER_URL: &redis redis://:${REDIS_PASSWORD:?run docker/make-env.sh}@redis:6379/0
  AIRFLOW__CELERY__RESULT_BACKEND: *redis

x-core-environment: &core-environment
  <<: *worker-environment
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run docker/make-env.sh}@postgres:5432/airflow
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run docker/make-env.sh}
  AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run docker/make-env.sh}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run docker/make-env.sh}

x-ours: &ours
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - store:/store
    - logs:/opt/airflow/logs
    - ${PIPELINES:-./pipelines}:/opt/airflow/dags/pipelines:ro

x-airflow: &airflow
  <<: *ours
  build: {context: .., dockerfile: docker/Dockerfile, target: airflow}
  environment: *core-environment
  depends_on:
    init: {condition: service_completed_successfully}

x-beam: &beam
  <<: *ours
  build: {context: .., dockerfile: docker/Dockerfile, target: beam}
  environment:
    <<: *data
    CUDA_VISIBLE_DEVICES: "-1"
    TF_ENABLE_ONEDNN_OPTS: "0"

x-after-api: &after-api
  api-server: {condition: service_healthy}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-env.sh}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]
      interval: 5s
      retries: 24

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --bind, 0.0.0.0, --requirepass, "${REDIS_PASSWORD:?run docker/make-env.sh}"]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port asks for the keys, so the others stay inside the container.
    command:
      - server
      - -dir=/data
      - -volume.max=0
      - -master.volumeSizeLimitMB=1024
      - -master.telemetry=false
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *s3
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:8333:8333"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      retries: 24

  init:
    <<: *airflow
    restart: "no"
    command: [/opt/headrace/scripts/init.sh]
    environment:
      <<: *core-environment
      SERVED_PIPELINE: ${SERVED_PIPELINE:-flights}
      WORKER_SLOTS: &worker-slots "4"
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
      s3: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: [/opt/headrace/scripts/api-server.sh]
    environment:
      <<: *core-environment
      AIRFLOW__API__HOST: 0.0.0.0
      AIRFLOW_PASSWORD: ${AIRFLOW_PASSWORD:?run docker/make-env.sh}
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8080/api/v2/version")
      interval: 5s
      retries: 60

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]
    depends_on: *after-api

  worker:
    <<: *airflow
    command: [airflow, celery, worker, --skip-serve-logs, --concurrency, *worker-slots, --celery-hostname, "default@%h"]
    environment: *worker-environment
    depends_on: *after-api

  gpu-worker:
    <<: *ours
    build: {context: .., dockerfile: docker/Dockerfile, target: gpu}
    command: [airflow, celery, worker, --skip-serve-logs, --concurrency, "1", --celery-hostname, "gpu@%h", --queues, gpu]
    environment: *worker-environment
    depends_on: *after-api

  # Whoever reaches Dask can run code on it, so its port is not published.
  dask-scheduler:
    <<: *beam
    command: [dask, scheduler, --host, 0.0.0.0, --no-dashboard, --dashboard-address, "127.0.0.1:0"]

  dask-worker:
    <<: *beam
    command:
      - dask
      - worker
      - tcp://dask-scheduler:8786
      - --host=dask-worker
      - --nworkers=2
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0
    depends_on: [dask-scheduler]

  server:
    <<: *ours
    build: {context: .., dockerfile: docker/Dockerfile, target: serve}
    command: ["/opt/airflow/dags/pipelines/${SERVED_PIPELINE:-flights}.yaml"]
    environment:
      <<: *data
      HEADRACE_TOKEN: ${HEADRACE_TOKEN:?run docker/make-env.sh}
    ports: ["127.0.0.1:8502:8501"]
    stop_grace_period: 30s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8501/v2/health/live")
      interval: 5s
      retries: 24
    depends_on:
      init: {condition: service_completed_successfully}

  serving:
    image: tensorflow/serving:2.21.0  # the TensorFlow that trains; 2.19 can't decode WebP
    restart: unless-stopped
    user: "1000"
    entrypoint: [tensorflow_model_server, --port=8500, --rest_api_port=8501]
    command:
      - --model_name=${SERVED_PIPELINE:-flights}
      - --model_base_path=/store/${SERVED_PIPELINE:-flights}/serving
    volumes: ["store:/store:ro"]
    ports: ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
    depends_on:
      init: {condition: service_completed_successfully}

volumes:
  logs:
  postgres:
  s3:
  store:
