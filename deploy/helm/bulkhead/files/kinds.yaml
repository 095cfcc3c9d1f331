# The custom resources, by their plurals. templates/crds.yaml makes a definition of each.
bulkheadprojects:
  kind: BulkheadProject
  scope: Cluster
  subresources: {status: {}}
  columns:
    - {name: Accepted, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].status'}
    - {name: Enforced, type: string, jsonPath: '.status.conditions[?(@.type=="Enforced")].status'}
    - {name: Enforcing, type: integer, jsonPath: .status.enforcingNodes}
    - {name: Nodes, type: integer, jsonPath: .status.nodes}
    - {name: Failing, type: string, jsonPath: .status.failingNodes}
  schema:
    description: A project, whose pods see only its part of the shared volume.
    type: object
    required: [spec]
    properties:
      # The webhook checks it with bulkhead's own parser. A schema would drop a misspelt `deny` in silence.
      spec:
        description: A project file, whose name may be left out.
        type: object
        x-kubernetes-preserve-unknown-fields: true
      status:
        type: object
        properties:
          nodes: {type: integer, description: The nodes that have a pod of the agent.}
          enforcingNodes: {type: integer, description: Those that enforce this spec.}
          failingNodes: {type: string, description: The first few of the others.}
          conditions:
            type: array
            items:
              type: object
              properties:
                type: {type: string}
                status: {type: string}
                reason: {type: string}
                message: {type: string}
                observedGeneration: {type: integer}
                lastTransitionTime: {type: string, format: date-time}

bulkheadacceptedprojects:
  kind: BulkheadAcceptedProject
  scope: Cluster
  columns:
    - {name: Hidden, type: string, jsonPath: .spec.hidden}
  schema:
    description: What the nodes enforce of the BulkheadProject of this name. The controller writes it.
    type: object
    properties:
      spec:
        type: object
        properties:
          file: {type: string, description: The last valid spec. It is empty once the project is deleted.}
          roots: {type: array, items: {type: string}}
          hidden: {type: array, items: {type: string}, description: The roots that the project had earlier.}

bulkheadnodes:
  kind: BulkheadNode
  scope: Namespaced
  columns:
    - {name: Node, type: string, jsonPath: .node}
    - {name: Problem, type: string, jsonPath: .status.problem}
  schema:
    description: What the agent's pod of this name says of all projects.
    type: object
    properties:
      node: {type: string}
      status:
        type: object
        x-kubernetes-map-type: atomic # or an apply that empties a map would make it null, which is refused
        properties:
          version: {type: string, description: The resourceVersion of the latest BulkheadAcceptedProject that it has.}
          problem: {type: string}
          refused: {type: object, additionalProperties: {type: string}}
          notes: {type: object, additionalProperties: {type: string}}

bulkheadlabeltables:
  kind: BulkheadLabelTable
  scope: Cluster
  schema:
    description: The labels that select a project or an exemption, for the admission policy. The controller writes it.
    type: object
    properties:
      nameKeys:
        description: For each namespace, the labels that alone select a project, by its name.
        type: object
        x-kubernetes-map-type: atomic
        additionalProperties: {type: array, items: {type: string}}
      namespaces:
        type: object
        x-kubernetes-map-type: atomic
        additionalProperties:
          type: array
          items:
            type: object
            properties:
              project: {type: string, description: It is empty for an exemption.}
              labels: {type: object, additionalProperties: {type: string}}
