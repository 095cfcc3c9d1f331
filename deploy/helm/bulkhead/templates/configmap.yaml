{{- if not .Values.configFolder }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
data:
  agent.yaml: {{ merge (dict "version" 1) .Values.agent | toYaml | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-projects
  namespace: {{ .Release.Namespace }}
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
data:
  {{- range $name, $project := .Values.projects }}
  {{ $name }}.yaml: {{ ternary $project (merge (dict "name" $name) $project) (hasKey $project "discover") | toYaml | quote }}
  {{- end }}
{{- end }}
