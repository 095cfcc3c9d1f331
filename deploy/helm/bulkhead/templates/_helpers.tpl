{{- define "bulkhead.labels" -}}
app.kubernetes.io/name: bulkhead
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "bulkhead.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "bulkhead.volumes" -}}
{{- if eq (empty .Values.volume.hostPath) (empty .Values.volume.claim) }}
{{- fail "give either volume.hostPath or volume.claim" }}
{{- end }}
{{- if and .Values.configFolder (or .Values.agent .Values.projects) }}
{{- fail "with configFolder, agent and projects are read from that folder: leave them empty" }}
{{- end -}}
- name: shared
  {{- if .Values.volume.claim }}
  persistentVolumeClaim: {claimName: {{ .Values.volume.claim | quote }}}
  {{- else }}
  hostPath: {path: {{ .Values.volume.hostPath | quote }}, type: Directory}
  {{- end }}
{{- if not .Values.configFolder }}
- name: settings
  configMap: {name: {{ .Release.Name }}}
- name: projects
  configMap: {name: {{ .Release.Name }}-projects}
{{- end }}
{{- end }}

{{/* Two ConfigMaps, so that a new project changes no pod's specification. */}}
{{- define "bulkhead.baseMounts" -}}
{{- if not .Values.configFolder -}}
- {name: settings, mountPath: /chart}
- {name: projects, mountPath: /chart/projects}
{{- end }}
{{- end }}

{{/* With `--reuse-values`, the keys that the last release lacked are missing. */}}
{{- define "bulkhead.bootGuard" -}}
{{- $guard := .Values.bootGuard | default dict }}
{{- if dig "enabled" true $guard }}{{ $guard.directory | default "/opt/bulkhead" }}{{ end }}
{{- end }}

{{- define "bulkhead.admission" -}}
{{- if dig "enabled" true (.Values.admission | default dict) }}true{{ end }}
{{- end }}

{{/* What the containers of bulkhead-cluster have in common. It takes the chart and a list of capabilities. */}}
{{- define "bulkhead.clusterContainer" -}}
{{ include "bulkhead.image" (first .) }}
command: [bulkhead-cluster]
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL], add: {{ toJson (last .) }}}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Only the containers that talk to the API server mount this. */}}
{{- define "bulkhead.account" -}}
- name: account
  projected:
    sources:
      - serviceAccountToken: {path: token}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
{{- end }}

{{- define "bulkhead.accountMount" -}}
- {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
{{- end }}

{{- define "bulkhead.bootMounts" -}}
{{- if (.Values.gate | default dict).enabled -}}
- {name: plugins, mountPath: /host/plugins}
{{- end }}
{{- with include "bulkhead.bootGuard" . }}
- {name: boot-guard, mountPath: /host{{ . }}}
- {name: units, mountPath: /host/etc/systemd/system}
{{- end }}
{{- end }}
