bulkhead_library(compile PARTS config)
