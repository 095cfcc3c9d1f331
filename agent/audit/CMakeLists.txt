bulkhead_library(audit SANITIZED PARTS format maps EXTERNAL external::sqlite3)
