bulkhead_library(learn SOURCES observer.cpp trace.cpp PARTS os EXTERNAL Threads::Threads)
