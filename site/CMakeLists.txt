bulkhead_library(site PARTS format)
