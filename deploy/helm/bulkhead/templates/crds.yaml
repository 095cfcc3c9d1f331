{{- $age := dict "name" "Age" "type" "date" "jsonPath" ".metadata.creationTimestamp" }}
{{- $kinds := .Files.Get "files/kinds.yaml" | fromYaml }}
{{- range $plural, $each := $kinds }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $plural }}.bulkhead.io
  labels: {{- include "bulkhead.labels" $ | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep} # or the projects would go with the release
spec:
  group: bulkhead.io
  scope: {{ $each.scope }}
  names: {plural: {{ $plural }}, kind: {{ $each.kind }}}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {{ toJson ($each.subresources | default dict) }}
      additionalPrinterColumns: {{- append ($each.columns | default list) $age | toYaml | nindent 8 }}
      schema:
        openAPIV3Schema: {{- toYaml $each.schema | nindent 10 }}
{{- end }}
