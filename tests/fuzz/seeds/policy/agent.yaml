metrics_address: ":1"
conceal: false
partitioned: [/data]
guard: ["/pods/*"]
exempt: {cgroups: [/pods/b]}
retention: {max_age: 1.5d, max_size: 10 MiB}
quotas: {sandboxes: 10, records: 1MiB, time: 25%}
