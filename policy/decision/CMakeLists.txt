bulkhead_library(decision SANITIZED PARTS base EXTERNAL bulkhead_shared)
