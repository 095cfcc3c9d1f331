bulkhead_library(api PARTS format)
