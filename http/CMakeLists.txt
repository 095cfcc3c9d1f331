bulkhead_library(http PARTS base EXTERNAL PkgConfig::libmicrohttpd PkgConfig::prometheus-cpp-core)
