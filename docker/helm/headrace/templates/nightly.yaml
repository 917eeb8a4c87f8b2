{{- if .Values.nightly.enabled }}
{{- $nightly := .Values.nightly }}
{{- $part := list . "nightly" }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "headrace.metadata" $part | nindent 2 }}
spec:
  schedule: {{ quote $nightly.schedule }}
  timeZone: {{ quote $nightly.timeZone }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: {{ $nightly.retries }}
      activeDeadlineSeconds: {{ mulf $nightly.deadlineHours 3600 | int }}
      podFailurePolicy:
        rules:
          # A retry can't mend a bad spec. An evicted pod uses up no try, and its work is kept.
          - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
          - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      template:
        metadata:
          labels:
            {{- include "headrace.labels" $part | nindent 12 }}
        spec:
          restartPolicy: Never
          {{- include "headrace.pod" $part | nindent 10 }}
              command: [headrace, run, /spec/pipeline.yaml]
              args: {{ toJson $nightly.args }}
{{- end }}
