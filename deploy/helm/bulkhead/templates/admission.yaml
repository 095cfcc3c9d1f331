{{- if and (include "bulkhead.admission" .) (not .Values.detach) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
spec:
  paramKind: {apiVersion: bulkhead.io/v1, kind: BulkheadLabelTable}
  matchConstraints:
    # The release's own pods must start before there is a table.
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Release.Namespace }}]}]
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: &writes [CREATE, UPDATE]
        resources: [pods, pods/ephemeralcontainers, pods/status, replicationcontrollers]
      - {apiGroups: [apps], apiVersions: [v1], operations: *writes, resources: [daemonsets, deployments, replicasets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: *writes, resources: [cronjobs, jobs]}
  matchConditions:
    - {name: has-selectors, expression: "has(params.namespaces) && request.namespace in params.namespaces"}
  variables:
    - {name: isPod, expression: "request.resource.resource == 'pods'"}
    {{- range $name, $object := dict "now" "object" "before" "oldObject" }}
    - name: {{ $name }}
      expression: >-
        {{ $object }} == null || variables.isPod ? {{ $object }} :
        request.resource.resource == 'cronjobs' ? {{ $object }}.spec.jobTemplate.spec.template : {{ $object }}.spec.template
    - {name: {{ $name }}Labels, expression: "variables.{{ $name }} == null ? {} : variables.{{ $name }}.?metadata.?labels.orValue({})"}
    - name: {{ $name }}Projects
      expression: >-
        params.namespaces[request.namespace].filter(s,
          s.labels.all(k, k in variables.{{ $name }}Labels && variables.{{ $name }}Labels[k] == s.labels[k])).map(s, s.project)
    {{- end }}
    # Whether the request decides what runs with these labels.
    - name: choosesCode
      expression: >-
        oldObject == null || (!variables.isPod ? variables.now != variables.before :
          object.spec.containers.map(c, c.image) != oldObject.spec.containers.map(c, c.image) ||
          object.spec.?initContainers.orValue([]).map(c, c.image) != oldObject.spec.?initContainers.orValue([]).map(c, c.image) ||
          object.spec.?ephemeralContainers.orValue([]).size() != oldObject.spec.?ephemeralContainers.orValue([]).size())
    # Where a label has projects' names as its values, any value counts as a project's name. Else a pod could take
    # the label of a project that is yet to be made.
    - name: coming
      expression: >-
        variables.nowLabels.filter(k,
          request.namespace in params.?nameKeys.orValue({}) && k in params.nameKeys[request.namespace] &&
          (variables.choosesCode || !(k in variables.beforeLabels) || variables.beforeLabels[k] != variables.nowLabels[k]) &&
          variables.nowProjects.size() == 0).map(k, variables.nowLabels[k])
    - {name: needed, expression: "(variables.choosesCode ? variables.nowProjects : []) + variables.coming"}
  validations:
    - expression: >-
        variables.needed.all(p,
          authorizer.group('bulkhead.io').resource(p == '' ? 'exemptions' : 'bulkheadprojects')
            .namespace(request.namespace).name(p).check('use').allowed())
      reason: Forbidden
      message: these labels take the verb `use` on their project
      messageExpression: >-
        'these labels take the verb `use` on ' +
        (variables.needed[0] == '' ? 'exemptions.bulkhead.io' : 'bulkheadprojects.bulkhead.io/' + variables.needed[0])
    # A pod has its project for life, so its labels must go on saying which.
    - expression: >-
        !variables.isPod || oldObject == null || variables.nowLabels == variables.beforeLabels ||
        variables.nowProjects == variables.beforeProjects
      reason: Forbidden
      message: a pod's labels cannot be changed so that they select another project or exemption, or none
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
spec:
  policyName: {{ .Release.Name }}
  validationActions: [Deny]
  # The controller makes the table before it accepts any project.
  paramRef: {name: {{ .Release.Name }}, parameterNotFoundAction: Allow}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-use-all
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
rules: [{apiGroups: [bulkhead.io], resources: [bulkheadprojects, exemptions], verbs: [use]}]
---
# These make pods from templates that the policy has admitted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}-use-all
  labels: {{- include "bulkhead.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }}-use-all}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:kube-controller-manager"}
  {{- range list "cronjob" "daemon-set" "deployment" "job" "replicaset" "replication" "statefulset" }}
  - {kind: ServiceAccount, namespace: kube-system, name: {{ . }}-controller}
  {{- end }}
{{- end }}
