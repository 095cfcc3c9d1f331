bulkhead_library(migrate SANITIZED SOURCES audit.cpp compare.cpp copy.cpp entry.cpp map.cpp migrate.cpp plan.cpp
    PARTS os EXTERNAL ${libcsv} Threads::Threads)
