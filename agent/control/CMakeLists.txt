bulkhead_library(control SANITIZED SOURCES client.cpp protocol.cpp PARTS os)
