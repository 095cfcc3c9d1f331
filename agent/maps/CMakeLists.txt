bulkhead_library(maps PARTS compile)
