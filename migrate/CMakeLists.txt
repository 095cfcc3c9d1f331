bulkhead_library(migrate PARTS folder EXTERNAL ${libcsv} external::libutf8proc Threads::Threads)
