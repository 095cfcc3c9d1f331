find_package(Boost REQUIRED CONFIG)
bulkhead_library(gateway
    SOURCES access.cpp caller.cpp files.cpp gateway.cpp http.cpp listener.cpp live_config.cpp refusals.cpp routes.cpp
            trees.cpp
    PARTS audit control
    EXTERNAL Boost::headers external::nettle PkgConfig::prometheus ${civetweb} Threads::Threads)
