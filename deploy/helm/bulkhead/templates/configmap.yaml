{{- $settings := merge (dict "version" 1) (deepCopy .Values.agent) }}
{{- $pods := dig "exempt" "kubernetes" list $settings }}
{{- range compact (list "controller" (ternary "gateway" "" .Values.gateway.enabled)) }}
{{- $labels := merge (dict "app.kubernetes.io/component" .) (include "bulkhead.labels" $ | fromYaml) }}
{{- $pods = append $pods (dict "namespace" $.Release.Namespace "labels" $labels) }}
{{- end }}
{{- $settings = mergeOverwrite $settings (dict "exempt" (dict "kubernetes" $pods)) -}}
# The nodes take the deletion of this object for the release's end.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
{{- if not .Values.configFolder }}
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
