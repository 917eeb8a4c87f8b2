{{- if .Values.server.enabled }}
{{- $server := .Values.server }}
{{- $part := list . "server" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "headrace.metadata" $part | nindent 2 }}
spec:
  {{- if not $server.autoscaling.enabled }}
  replicas: {{ $server.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "headrace.labels" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "headrace.labels" $part | nindent 8 }}
      annotations:
        # The server reads its spec once, so a new one must replace the pods.
        checksum/spec: {{ sha256sum .Values.spec }}
    spec:
      terminationGracePeriodSeconds: 35
      {{- include "headrace.pod" $part | nindent 6 }}
            - name: HEADRACE_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ required "Set server.tokenSecret.name." $server.tokenSecret.name | quote }}
                  key: {{ quote $server.tokenSecret.key }}
          command: [headrace, serve, /spec/pipeline.yaml, --host=0.0.0.0, --port={{ $server.port }}]
          args: {{ toJson $server.args }}
          ports: [{name: http, containerPort: {{ $server.port }}}]
          # The port opens once the model is loaded. With no model yet, it is live but not ready.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            timeoutSeconds: 5
          lifecycle:
            # Requests keep arriving until every node knows that the pod is leaving.
            preStop: {exec: {command: [sleep, "5"]}}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "headrace.metadata" $part | nindent 2 }}
spec:
  selector:
    {{- include "headrace.labels" $part | nindent 4 }}
  ports: [{name: http, port: {{ $server.port }}, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "headrace.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: {{ $server.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "headrace.labels" $part | nindent 6 }}
{{- if $server.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "headrace.metadata" $part | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "headrace.name" . }}-server}
  minReplicas: {{ $server.autoscaling.minReplicas }}
  maxReplicas: {{ $server.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $server.autoscaling.cpuPercent }}}
{{- end }}
{{- end }}
