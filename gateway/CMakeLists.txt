find_package(Boost REQUIRED CONFIG)
bulkhead_library(gateway PARTS audit control
    EXTERNAL Boost::headers external::nettle z PkgConfig::prometheus ${civetweb} Threads::Threads)
