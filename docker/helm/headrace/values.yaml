# The text of the pipeline's spec. Give it with --set-file spec=clicks.yaml.
spec: ""
# Other files that the spec names, such as model.py, by name. They lie beside it.
files: {}

# Give one of these. It overrides the spec's own `store`.
store:
  uri: ""              # as in s3://models/headrace
  existingClaim: ""    # a ReadWriteMany volume

# For both the server and the nightly run: credentials, and the spec's ${NAME}s.
env: {}
envFrom: []            # as in [{secretRef: {name: aws}}]
serviceAccountName: ""
imagePullSecrets: []
volumes: []
volumeMounts: []

server:
  enabled: true
  image: ""            # the Dockerfile's `serve` target, in your registry
  tokenSecret:         # an existing Secret. Callers send its value as a bearer token
    name: ""
    key: token
  args: []             # as in [--log-requests=0.05]
  port: 8501
  replicas: 2          # without autoscaling
  autoscaling: {enabled: true, minReplicas: 2, maxReplicas: 10, cpuPercent: 60}
  maxUnavailable: 1    # while nodes are drained
  resources:           # it scores on about one core, and holds two models while it switches
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []

# For teams without Airflow. Each run processes the day before, in the spec's `timezone`.
nightly:
  enabled: false
  image: ""            # the `airflow` target, or `gpu` with a limit of nvidia.com/gpu
  schedule: "0 2 * * *"
  timeZone: Etc/UTC    # use the spec's
  args: []
  retries: 2
  deadlineHours: 12
  resources:
    requests: {cpu: "4", memory: 16Gi}
    limits: {cpu: "4", memory: 16Gi}
  nodeSelector: {}
  tolerations: []
