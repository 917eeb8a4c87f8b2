apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "headrace.metadata" (list . "spec") | nindent 2 }}
{{- $spec := required "Give the spec, as in --set-file spec=clicks.yaml." .Values.spec }}
data: {{ merge (dict "pipeline.yaml" $spec) .Values.files | toJson }}
