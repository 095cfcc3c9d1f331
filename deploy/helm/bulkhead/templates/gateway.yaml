{{- if .Values.gateway.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-gateway
  namespace: {{ .Release.Namespace }}
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.gateway.replicas }}
  selector:
    matchLabels: &labels {{- include "bulkhead.labels" . | nindent 6 }}
      app.kubernetes.io/component: gateway
  template:
    metadata:
      labels: *labels
      annotations: {kubectl.kubernetes.io/default-container: gateway}
    spec:
      serviceAccountName: {{ .Release.Name }}-gateway
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext: {{ toJson .Values.gateway.podSecurityContext }}
      {{- $sidecar := (.Values.sidecar | default dict).resources | default dict }}
      {{- if not .Values.configFolder }}
      initContainers:
        - name: prepare
          {{- include "bulkhead.clusterContainer" (list . list) | nindent 10 }}
          args: [prepare, --base=/chart, --folder=/etc/bulkhead]
          resources: {{ toJson $sidecar }}
          volumeMounts: &sidecarMounts
            - {name: shared, mountPath: {{ .Values.volume.mountPath | quote }}, readOnly: true}
            - {name: folder, mountPath: /etc/bulkhead}
            {{- include "bulkhead.accountMount" . | nindent 12 }}
            {{- include "bulkhead.baseMounts" . | nindent 12 }}
      {{- end }}
      containers:
        - name: gateway
          {{- include "bulkhead.image" . | nindent 10 }}
          args:
            - gateway
            - --root={{ .Values.volume.mountPath }}
            - --config={{ .Values.configFolder | default "/etc/bulkhead" }}
            - --listen=*:9465
            - --token-file=/run/token/token
            - --project-header={{ .Values.gateway.projectHeader }}
          ports: [{name: metrics, containerPort: 9465}]
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: {{ .Values.probeTimeoutSeconds }}
          resources: {{ toJson .Values.gateway.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: shared, mountPath: {{ .Values.volume.mountPath | quote }}, readOnly: true}
            - {name: token, mountPath: /run/token}
        {{- if not .Values.configFolder }}
            - {name: folder, mountPath: /etc/bulkhead, readOnly: true}
        - name: sidecar
          {{- include "bulkhead.clusterContainer" (list . list) | nindent 10 }}
          args: [follow, --base=/chart, --folder=/etc/bulkhead]
          resources: {{ toJson $sidecar }}
          volumeMounts: *sidecarMounts
        {{- end }}
      volumes:
        {{- include "bulkhead.volumes" . | nindent 8 }}
        {{- include "bulkhead.account" . | nindent 8 }}
        - {name: folder, emptyDir: {}}
        - name: token
          secret: {secretName: {{ required "gateway.tokenSecret must name a Secret with the key token" .Values.gateway.tokenSecret | quote }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-gateway
  namespace: {{ .Release.Namespace }}
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
spec:
  ipFamilyPolicy: PreferDualStack
  selector: {{- include "bulkhead.labels" . | nindent 4 }}
    app.kubernetes.io/component: gateway
  ports: [{name: http, port: 9465}]
{{- end }}
