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
{{- define "bulkhead.configMounts" -}}
{{- if not .Values.configFolder -}}
- {name: settings, mountPath: /etc/bulkhead}
- {name: projects, mountPath: /etc/bulkhead/projects}
{{- end }}
{{- end }}
