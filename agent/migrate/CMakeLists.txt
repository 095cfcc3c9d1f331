bulkhead_library(migrate SOURCES audit.cpp compare.cpp copy.cpp entry.cpp map.cpp migrate.cpp plan.cpp
    PARTS os EXTERNAL ${libcsv} Threads::Threads)
