bulkhead_library(decision PARTS base EXTERNAL bulkhead_shared)
