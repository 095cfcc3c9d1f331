bulkhead_library(base SANITIZED EXTERNAL fmt::fmt Threads::Threads)
