bulkhead_library(os SANITIZED SOURCES cgroups.cpp fd.cpp mounts.cpp systemd.cpp users.cpp PARTS policy)
