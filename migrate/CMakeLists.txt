bulkhead_library(migrate PARTS config EXTERNAL ${libcsv} external::libutf8proc)
