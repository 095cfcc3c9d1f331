# A job that reads the site's tools and data, and writes only its workspace.
#   sudo bulkhead run --policy hpc-job.yaml -- /hpc/tools/solve
# Add `--user self`, or drop `process`, to run it as yourself.
version: 1
filesystem_policy:
  read_only: [/hpc/tools, /hpc/datasets, /hpc/shared-results]
  read_write: [/hpc/workspace, /tmp]
landlock:
  compatibility: hard_requirement
process:
  run_as_user: sandbox
  run_as_group: sandbox
  umask: "027"
