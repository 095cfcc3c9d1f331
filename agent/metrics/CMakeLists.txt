bulkhead_library(metrics SOURCES endpoint.cpp PARTS audit kernel EXTERNAL PkgConfig::prometheus Threads::Threads)
