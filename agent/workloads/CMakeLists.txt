bulkhead_library(workloads SANITIZED PARTS control maps)
