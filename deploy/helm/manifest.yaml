---
# Source: bulkhead/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: bulkhead
  namespace: kube-system
  labels:
    app.kubernetes.io/name: bulkhead
    app.kubernetes.io/instance: bulkhead
data:
  agent.yaml: "partitioned:\n- /data/sessions\nversion: 1"
---
# Source: bulkhead/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: bulkhead-projects
  namespace: kube-system
  labels:
    app.kubernetes.io/name: bulkhead
    app.kubernetes.io/instance: bulkhead
data:
  example.yaml: "match:\n  kubernetes:\n  - namespace: example\nname: example\nroots:\n- /data/sessions/example"

---
# Source: bulkhead/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: bulkhead
  namespace: kube-system
  labels:
    app.kubernetes.io/name: bulkhead
    app.kubernetes.io/instance: bulkhead
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: bulkhead
      app.kubernetes.io/instance: bulkhead
      app.kubernetes.io/component: agent
  # A node has one agent at a time. Its pinned programs enforce between the two.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
        # For a runtime that requires the plugin: this pod is the plugin.
        bulkhead.noderesource.dev/tolerate-missing: "true"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: "system-node-critical"
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      containers:
        - name: agent
          image: "bulkhead:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --config=/etc/bulkhead
            - --nri=/host/nri/nri.sock
            - --metrics-address=0.0.0.0:9464
          ports: [{name: metrics, containerPort: 9464}]
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 5
            failureThreshold: 120
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"128Mi"}}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            # SYS_PTRACE opens containers' mounts and the node's namespaces. The default profiles refuse both.
            capabilities: {drop: [ALL], add: [SYS_ADMIN, NET_ADMIN, SYS_PTRACE, DAC_OVERRIDE, DAC_READ_SEARCH, KILL]}
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - name: shared
              mountPath: "/data"
              mountPropagation: HostToContainer
              readOnly: true
            - {name: bpf, mountPath: /sys/fs/bpf}
            - {name: cgroups, mountPath: /host/cgroups}
            - {name: nri, mountPath: /host/nri}
            - {name: socket, mountPath: /run/bulkhead}
            - {name: state, mountPath: /var/lib/bulkhead}
            - {name: settings, mountPath: /etc/bulkhead}
            - {name: projects, mountPath: /etc/bulkhead/projects}
      volumes:
        - name: shared
          hostPath: {path: "/mnt/shared", type: Directory}
        - name: settings
          configMap: {name: bulkhead}
        - name: projects
          configMap: {name: bulkhead-projects}
        - name: bpf
          hostPath: {path: /sys/fs/bpf, type: Directory}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: nri # its directory, since a runtime that restarts makes a new socket
          hostPath: {path: "/var/run/nri", type: DirectoryOrCreate}
        - name: socket
          hostPath: {path: /run/bulkhead, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: "/var/lib/bulkhead", type: DirectoryOrCreate}
