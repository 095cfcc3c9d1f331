bulkhead_library(audit SANITIZED SOURCES database.cpp denial.cpp denial_json.cpp filter.cpp labels.cpp store.cpp
    PARTS policy EXTERNAL external::sqlite3)
