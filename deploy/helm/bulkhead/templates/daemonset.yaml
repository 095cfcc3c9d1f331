{{- $gate := .Values.gate | default dict }}{{/* --reuse-values may bring those of a release that had none */ -}}
{{- $guard := include "bulkhead.bootGuard" . }}
{{- $sidecar := (.Values.sidecar | default dict).resources | default dict }}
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
        kubectl.kubernetes.io/default-container: agent
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .Values.metricsPort | quote }}
        # For a runtime that requires the plugin: this pod is the plugin.
        bulkhead.noderesource.dev/tolerate-missing: "true"
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      hostPID: true
      serviceAccountName: {{ .Release.Name }}
      securityContext: {runAsUser: 0}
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
          args: [detach, --stay{{ if $gate.enabled }}, --gate=/host/plugins{{ end }}{{ with $guard }}, --boot-guard={{ . }}{{ end }}]
          {{- else }}
          args:
            - agent
            - --config={{ .Values.configFolder | default "/etc/bulkhead" }}
            - --nri=/host/nri/{{ base .Values.nriSocket }}
            - --sidecar=/run/pod
            - --metrics-address=*:{{ .Values.metricsPort }}
            {{- with $guard }}
            - --boot-guard={{ . }}
            {{- end }}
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
            - {name: pod, mountPath: /run/pod}
            - {name: state, mountPath: /var/lib/bulkhead}
            {{- include "bulkhead.bootMounts" . | nindent 12 }}
            {{- if not .Values.configFolder }}
            - {name: folder, mountPath: /etc/bulkhead, readOnly: true}
            {{- end }}
        {{- if not .Values.detach }}
        - name: sidecar
          {{- include "bulkhead.clusterContainer" (list . list) | nindent 10 }}
            seLinuxOptions: {type: spc_t}
          args:
            - follow
            {{- if not .Values.configFolder }}
            - --base=/chart
            - --folder=/etc/bulkhead
            {{- end }}
            - --state=/var/lib/bulkhead
            - --shared=/run/pod
            - --release={{ .Release.Name }}
            - --namespace={{ .Release.Namespace }}
            - --node=$(NODE)
            - --pod=$(POD)
            - --pod-uid=$(POD_UID)
            {{- if $gate.enabled }}
            - --gate=/host/plugins
            {{- end }}
            {{- with $guard }}
            - --boot-guard={{ . }}
            {{- end }}
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          resources: {{ toJson $sidecar }}
          volumeMounts:
            - {name: socket, mountPath: /run/bulkhead, readOnly: true}
            - {name: pod, mountPath: /run/pod}
            - {name: state, mountPath: /var/lib/bulkhead, readOnly: true}
            {{- include "bulkhead.accountMount" . | nindent 12 }}
            {{- include "bulkhead.bootMounts" . | nindent 12 }}
            {{- if not .Values.configFolder }}
            - {name: folder, mountPath: /etc/bulkhead}
            {{- end }}
            {{- include "bulkhead.baseMounts" . | nindent 12 }}
        {{- end }}
        {{- if and $forward.secret (not .Values.detach) }}
        - name: forward
          {{- include "bulkhead.image" . | nindent 10 }}
          args: [forward, "--metrics-address=*:{{ $forward.metricsPort | default 9466 }}"]
          env:
            - name: BULKHEAD_FLEET
              valueFrom: {secretKeyRef: {name: {{ $forward.secret | quote }}, key: conninfo}}
          ports: [{name: forward-metrics, containerPort: {{ $forward.metricsPort | default 9466 }}}]
          resources: {{ toJson ($forward.resources | default dict) }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts: [{name: state, mountPath: /var/lib/bulkhead, readOnly: true}]
        {{- end }}
      volumes:
        {{- include "bulkhead.volumes" . | nindent 8 }}
        {{- include "bulkhead.account" . | nindent 8 }}
        {{- if not .Values.configFolder }}
        - name: folder # not in the state directory, which a new pod cannot read until it is exempt
          hostPath: {path: {{ printf "%s-config" (clean .Values.stateDirectory) | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with $guard }}
        - name: boot-guard
          hostPath: {path: {{ . }}, type: DirectoryOrCreate}
        - name: units
          hostPath: {path: /etc/systemd/system, type: DirectoryOrCreate}
        {{- end }}
        - {name: pod, emptyDir: {medium: Memory}}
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
