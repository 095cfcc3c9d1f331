image:
  repository: bulkhead # where you pushed what scripts/image builds
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The shared volume, whole. Give either a path on each node or a claim in this namespace.
volume:
  hostPath: ""
  claim: ""
  mountPath: /data # projects' paths are written as the agent sees them

# agent.yaml, and the projects by name, as in the manual.
agent: {}
projects: {}
# Or a config folder on the volume, by its path in the agent's pod. The two keys above must then be empty, and no
# BulkheadProject is accepted.
configFolder: ""

# It accepts each BulkheadProject and writes its status. It also answers for the webhooks.
controller:
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 1Gi}
# Beside each agent and gateway, it follows the accepted projects.
sidecar:
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}

# Labels that give a pod a project or an exemption take the verb `use`, and so does a command in such a pod.
admission:
  enabled: true

nriSocket: /var/run/nri/nri.sock
# From a node's boot until the agent enforces, no pod can use the volume. It needs systemd on the node.
bootGuard:
  enabled: true
  directory: /opt/bulkhead # on the node, which must be able to execute a program there
# Meanwhile the pods of projects' namespaces wait. On a node without the boot guard all pods wait, but for those of this
# release's namespace and of `earlyNamespaces`: list there the network's, the volume's driver's and kube-proxy's.
gate:
  enabled: true
  earlyNamespaces: [kube-system]
  pluginDirectory: /opt/nri/plugins # the runtime's, on the node
stateDirectory: /var/lib/bulkhead # on the node
metricsPort: 9464

# Ends enforcement on every node. Set it and wait with `kubectl rollout status` before `helm uninstall`.
detach: false

privileged: false # only for a runtime whose security profiles refuse the named capabilities
resources: # the limit fits 100,000 projects with a million roots; see docs/kubernetes.md
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1536Mi}
priorityClassName: system-node-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
podAnnotations: {}
probeTimeoutSeconds: 5

# Copies each node's denials to PostgreSQL. `secret` names a Secret whose key `conninfo` is the database's address.
forward:
  secret: ""
  metricsPort: 9466
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}

gateway:
  enabled: false
  tokenSecret: "" # a Secret whose key `token` callers must bear
  projectHeader: X-Project-Id
  replicas: 1
  podSecurityContext: {runAsUser: 1000, runAsNonRoot: true} # someone who can read every project's files
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}

podMonitor: {enabled: false, labels: {}}
prometheusRule: {enabled: false, labels: {}}
