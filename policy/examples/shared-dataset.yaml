# A project for each directory of /projects. All read one dataset, which therefore belongs to none.
# Copy this to /etc/bulkhead/projects/, then:
#   bulkhead run --project genomics -- ./analyse /datasets/reference
version: 1
discover: /projects/${PROJECT}
members: {groups: ["${PROJECT}"]}
filesystem_policy:
  read_only: [/datasets/reference]
  private: [/tmp]
