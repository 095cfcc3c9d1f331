bulkhead_library(config PARTS folder)
