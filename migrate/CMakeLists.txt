bulkhead_library(migrate PARTS config EXTERNAL external::csv external::utf8proc)
