bulkhead_library(projects SANITIZED PARTS folder maps)
