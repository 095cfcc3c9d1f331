# These are hidden from all workloads until a project takes them. The `project` commands rewrite this file.
version: 1
hidden:
  - /srv/gone
