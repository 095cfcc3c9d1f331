bulkhead_library(audit SANITIZED SOURCES denial.cpp labels.cpp PARTS policy)
