bulkhead_library(base EXTERNAL external::fmt Threads::Threads)
