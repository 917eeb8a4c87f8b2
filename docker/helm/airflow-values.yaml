# Values for Apache Airflow's own chart, with Headrace's `airflow` image and a pod for each task.
# They have not been tried with that chart. Set the image, and make the ConfigMap and the Secrets:
#   kubectl create configmap headrace-pipelines --from-file=pipelines/
defaultAirflowRepository: registry.example.com/headrace-airflow
defaultAirflowTag: 0.2.0
airflowVersion: 3.3.2
executor: KubernetesExecutor
uid: 1000
gid: 1000

# Its `connection` is postgresql+psycopg://..., since the image has psycopg 3.
data: {metadataSecretName: airflow-database}
postgresql: {enabled: false}

# HEADRACE_STORE, the store's credentials, and the specs' ${NAME}s.
extraEnvFrom: |
  - secretRef: {name: headrace}
volumes:
  - {name: pipelines, configMap: {name: headrace-pipelines}}
volumeMounts:
  - {name: pipelines, mountPath: /opt/airflow/dags/pipelines, readOnly: true}

# The image has neither the FAB provider nor the script that cleans logs. Add a provider for your
# own login to it, or read the admin's password in the API server's log.
config:
  core:
    auth_manager: airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager
createUserJob: {enabled: false}
scheduler: {logGroomerSidecar: {enabled: false}}
dagProcessor: {logGroomerSidecar: {enabled: false}}
triggerer: {enabled: false}
statsd: {enabled: false}
