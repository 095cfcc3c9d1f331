# deploy/helm/manifest.yaml is the chart with these values; scripts/manifest renders it.
volume: {hostPath: /mnt/shared}
agent: {partitioned: [/data/sessions]}
projects:
  example:
    roots: [/data/sessions/example]
    match: {kubernetes: [{namespace: example}]}
