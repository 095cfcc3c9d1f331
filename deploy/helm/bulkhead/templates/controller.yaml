{{- if not .Values.detach }}
{{- $name := print .Release.Name "-controller" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
spec:
  strategy: {type: Recreate} # there must be only one
  selector:
    matchLabels: &labels {{- include "bulkhead.labels" . | nindent 6 }}
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      securityContext: {runAsUser: 0}
      containers:
        - name: controller
          {{- /* It lists the templates' directories, or reads the config folder, whoever owns those. */}}
          {{- include "bulkhead.clusterContainer" (list . (list "DAC_READ_SEARCH")) | nindent 10 }}
          args:
            - control
            - --config={{ .Values.configFolder | default "/chart" }}
            - --volume={{ .Values.volume.mountPath }}
            - --release={{ .Release.Name }}
            - --namespace={{ .Release.Namespace }}
            - --listen=*:9467
            {{- if .Values.configFolder }}
            - --no-resources
            {{- end }}
          ports: [{name: webhook, containerPort: 9467}]
          readinessProbe:
            tcpSocket: {port: webhook}
            timeoutSeconds: {{ .Values.probeTimeoutSeconds }}
          resources: {{ toJson ((.Values.controller | default dict).resources | default dict) }}
          volumeMounts:
            - name: shared
              mountPath: {{ .Values.volume.mountPath | quote }}
              mountPropagation: HostToContainer
              readOnly: true
            {{- include "bulkhead.accountMount" . | nindent 12 }}
            {{- include "bulkhead.baseMounts" . | nindent 12 }}
      volumes:
        {{- include "bulkhead.volumes" . | nindent 8 }}
        {{- include "bulkhead.account" . | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
spec:
  selector: {{- include "bulkhead.labels" . | nindent 4 }}
    app.kubernetes.io/component: controller
  ports: [{name: webhook, port: 443, targetPort: webhook}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
webhooks:
  - name: projects.bulkhead.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
    clientConfig: &client # the controller adds its certificate
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
    rules: [{apiGroups: [bulkhead.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [bulkheadprojects]}]
    matchConditions: [{name: changes-the-spec, expression: "oldObject == null || object.spec != oldObject.spec"}]
  {{- if include "bulkhead.admission" . }}
  - name: commands.bulkhead.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
    clientConfig: *client
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CONNECT], resources: [pods/exec, pods/attach]}]
    matchConditions:
      # So an administrator does not depend on the controller.
      - name: may-not-use-everything
        expression: >-
          !['bulkheadprojects', 'exemptions'].all(r, authorizer.group('bulkhead.io').resource(r).check('use').allowed())
  {{- end }}
{{- end }}
