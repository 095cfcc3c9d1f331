bulkhead_library(workloads PARTS api denials kubernetes projects EXTERNAL PkgConfig::nettle)
