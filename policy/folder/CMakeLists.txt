bulkhead_library(folder SANITIZED PARTS format)
