bulkhead_library(review PARTS denials sandbox)
