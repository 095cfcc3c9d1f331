bulkhead_library(migrate PARTS folder EXTERNAL ${libcsv} Threads::Threads)
