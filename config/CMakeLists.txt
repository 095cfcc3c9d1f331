bulkhead_library(config PARTS site)
