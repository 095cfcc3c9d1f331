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
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext: {{ toJson .Values.gateway.podSecurityContext }}
      containers:
        - name: gateway
          {{- include "bulkhead.image" . | nindent 10 }}
          args:
            - gateway
            - --root={{ .Values.volume.mountPath }}
            - --config={{ .Values.configFolder | default "/etc/bulkhead" }}
            - --listen=0.0.0.0:9465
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
            {{- include "bulkhead.configMounts" . | nindent 12 }}
      volumes:
        {{- include "bulkhead.volumes" . | nindent 8 }}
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
  selector: {{- include "bulkhead.labels" . | nindent 4 }}
    app.kubernetes.io/component: gateway
  ports: [{name: http, port: 9465}]
{{- end }}
