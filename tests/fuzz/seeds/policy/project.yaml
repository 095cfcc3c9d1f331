name: p
roots:
  - /data/a
  - "/data/b c"
members: {users: [1], groups: [g]}
match: {cgroups: ["/a/[0-9]*"], slurm_accounts: [p], kubernetes: [{namespace: n, labels: {a: b}}]}
mode: audit
filesystem_policy: {include: [gpu], read_only: &tools [/t], no_execute: *tools, sockets: [/s]}
view: [{source: /data/a, target: /v}]
object_prefixes: ["s3://b/p/"]
