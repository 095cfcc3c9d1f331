{{- $gate := .Values.gate | default dict }}{{/* --reuse-values may bring those of a release that had none */ -}}
{{- $forward := .Values.forward | default dict -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: &labels {{- include "bulkhead.labels" . | nindent 6 }}
      app.kubernetes.io/component: agent
  # A node has one agent at a time. Its pinned programs enforce between the two.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  {{- if .Values.detach }}
  minReadySeconds: 10 # a pod that fails to detach has ended by then, and the rollout stops
  {{- end }}
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .Values.metricsPort | quote }}
        # For a runtime that requires the plugin: this pod is the plugin.
        bulkhead.noderesource.dev/tolerate-missing: "true"
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: agent
          {{- include "bulkhead.image" . | nindent 10 }}
          {{- if .Values.detach }}
          args: [detach, --stay{{ if $gate.enabled }}, --gate=/host/plugins{{ end }}]
          {{- else }}
          args:
            - agent
            - --config={{ .Values.configFolder | default "/etc/bulkhead" }}
            - --nri=/host/nri/{{ base .Values.nriSocket }}
            - --metrics-address=0.0.0.0:{{ .Values.metricsPort }}
            {{- if $gate.enabled }}
            - --gate=/host/plugins
            {{- range append $gate.earlyNamespaces .Release.Namespace | uniq }}
            - --early-namespace={{ . }}
            {{- end }}
            {{- end }}
          ports: [{name: metrics, containerPort: {{ .Values.metricsPort }}}]
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 5
            failureThreshold: 120
            timeoutSeconds: {{ .Values.probeTimeoutSeconds }}
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 30
            timeoutSeconds: {{ .Values.probeTimeoutSeconds }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: {{ .Values.probeTimeoutSeconds }}
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if .Values.privileged }}
            privileged: true
            {{- else }}
            # SYS_PTRACE opens containers' mounts and the node's namespaces. The default profiles refuse both.
            capabilities: {drop: [ALL], add: [SYS_ADMIN, NET_ADMIN, SYS_PTRACE, DAC_OVERRIDE, DAC_READ_SEARCH, KILL]}
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            seccompProfile: {type: RuntimeDefault}
            {{- end }}
          volumeMounts:
            - name: shared
              mountPath: {{ .Values.volume.mountPath | quote }}
              mountPropagation: HostToContainer
              readOnly: {{ empty .Values.configFolder }}
            - {name: bpf, mountPath: /sys/fs/bpf}
            - {name: cgroups, mountPath: /host/cgroups}
            - {name: nri, mountPath: /host/nri}
            - {name: socket, mountPath: /run/bulkhead}
            - {name: state, mountPath: /var/lib/bulkhead}
            {{- if $gate.enabled }}
            - {name: plugins, mountPath: /host/plugins}
            {{- end }}
            {{- include "bulkhead.configMounts" . | nindent 12 }}
        {{- if and $forward.secret (not .Values.detach) }}
        - name: forward
          {{- include "bulkhead.image" . | nindent 10 }}
          args: [forward, "--metrics-address=0.0.0.0:{{ $forward.metricsPort | default 9466 }}"]
          env:
            - name: BULKHEAD_FLEET
              valueFrom: {secretKeyRef: {name: {{ $forward.secret | quote }}, key: conninfo}}
          ports: [{name: forward-metrics, containerPort: {{ $forward.metricsPort | default 9466 }}}]
          resources: {{ toJson ($forward.resources | default dict) }}
          securityContext:
            runAsUser: 0 # the store's owner
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts: [{name: state, mountPath: /var/lib/bulkhead, readOnly: true}]
        {{- end }}
      volumes:
        {{- include "bulkhead.volumes" . | nindent 8 }}
        - name: bpf
          hostPath: {path: /sys/fs/bpf, type: Directory}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: nri # its directory, since a runtime that restarts makes a new socket
          hostPath: {path: {{ dir .Values.nriSocket | quote }}, type: DirectoryOrCreate}
        - name: socket
          hostPath: {path: /run/bulkhead, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: {{ .Values.stateDirectory | quote }}, type: DirectoryOrCreate}
        {{- if $gate.enabled }}
        - name: plugins
          hostPath: {path: {{ $gate.pluginDirectory | quote }}, type: DirectoryOrCreate}
        {{- end }}
