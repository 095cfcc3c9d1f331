bulkhead_library(gateway PARTS api config denials http EXTERNAL PkgConfig::nettle PkgConfig::libarchive)
