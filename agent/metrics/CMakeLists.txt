bulkhead_library(metrics PARTS denials http kernel)
