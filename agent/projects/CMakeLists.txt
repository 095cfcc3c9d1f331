bulkhead_library(projects PARTS maps)
