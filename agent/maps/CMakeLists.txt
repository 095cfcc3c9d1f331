bulkhead_library(maps SANITIZED PARTS decision)
