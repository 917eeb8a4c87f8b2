{{/* A CronJob's name may have 52 characters. */}}
{{- define "headrace.name" -}}
{{ .Release.Name | trunc 44 | trimSuffix "-" }}
{{- end }}

{{/* The rest take a list: the root, and `server` or `nightly`. */}}
{{- define "headrace.labels" -}}
app.kubernetes.io/name: headrace
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "headrace.metadata" -}}
name: {{ include "headrace.name" (first .) }}-{{ last . }}
labels:
  {{- include "headrace.labels" . | nindent 2 }}
{{- end }}

{{/* A pod's spec, up to the variables of its one container. Callers add to those, and to it. */}}
{{- define "headrace.pod" -}}
{{- $root := first . }}
{{- $values := $root.Values }}
{{- $own := get $values (last .) }}
{{- if eq (empty $values.store.uri) (empty $values.store.existingClaim) }}
{{- fail "Set one of store.uri and store.existingClaim." }}
{{- end -}}
serviceAccountName: {{ $values.serviceAccountName | default "default" | quote }}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson $values.imagePullSecrets }}
nodeSelector: {{ toJson $own.nodeSelector }}
tolerations: {{ toJson $own.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
volumes:
  - {name: tmp, emptyDir: {}}
  - {name: spec, configMap: {name: {{ include "headrace.name" $root }}-spec}}
  {{- with $values.store.existingClaim }}
  - {name: store, persistentVolumeClaim: {claimName: {{ quote . }}}}
  {{- end }}
  {{- range $values.volumes }}
  - {{ toJson . }}
  {{- end }}
containers:
  - name: {{ last . }}
    image: {{ required (printf "Set %s.image." (last .)) $own.image | quote }}
    resources: {{ toJson $own.resources }}
    securityContext:
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
    volumeMounts:
      - {name: tmp, mountPath: /tmp}
      - {name: spec, mountPath: /spec, readOnly: true}
      {{- if $values.store.existingClaim }}
      - {name: store, mountPath: /store}
      {{- end }}
      {{- range $values.volumeMounts }}
      - {{ toJson . }}
      {{- end }}
    envFrom: {{ toJson $values.envFrom }}
    env:
      - {name: HOME, value: /tmp}
      - {name: HEADRACE_STORE, value: {{ $values.store.uri | default "/store" | quote }}}
      {{- range $name, $value := $values.env }}
      - {name: {{ quote $name }}, value: {{ quote $value }}}
      {{- end }}
{{- end }}
