bulkhead_library(sandbox SANITIZED SUBFOLDERS learn PARTS control EXTERNAL Threads::Threads)
