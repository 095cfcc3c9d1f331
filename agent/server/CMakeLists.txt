bulkhead_library(server PARTS http workloads)
