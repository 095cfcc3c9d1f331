bulkhead_library(http PARTS base EXTERNAL PkgConfig::microhttpd PkgConfig::prometheus)
