bulkhead_library(control SANITIZED PARTS folder)
