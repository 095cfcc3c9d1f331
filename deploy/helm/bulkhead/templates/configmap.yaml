{{- if not .Values.configFolder }}
{{- $settings := merge (dict "version" 1) (deepCopy .Values.agent) }}
{{- if .Values.gateway.enabled }}
{{- $labels := merge (dict "app.kubernetes.io/component" "gateway") (include "bulkhead.labels" . | fromYaml) }}
{{- $pods := append (dig "exempt" "kubernetes" list $settings) (dict "namespace" .Release.Namespace "labels" $labels) }}
{{- $settings = mergeOverwrite $settings (dict "exempt" (dict "kubernetes" $pods)) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
data:
  agent.yaml: {{ toYaml $settings | quote }}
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
