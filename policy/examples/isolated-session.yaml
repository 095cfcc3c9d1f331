# One session of a project, kept from its siblings. The project's own rules still hold.
#   bulkhead run --project P --session s17 --policy isolated-session.yaml -- CMD
version: 1
filesystem_policy:
  read_write: ["/data/sessions/${SESSION}"]
  private: [/tmp]
landlock:
  compatibility: hard_requirement
