bulkhead_library(os SANITIZED SOURCES cgroups.cpp fd.cpp mounts.cpp users.cpp PARTS policy)
