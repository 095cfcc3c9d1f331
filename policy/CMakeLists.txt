file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp ../base/*.cpp)
# yaml-cpp's archive cannot go into a plugin.
set(yaml $<IF:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>,external::yaml-cpp,PkgConfig::yaml>)
bulkhead_library(policy SANITIZED SOURCES ${sources} EXTERNAL fmt::fmt ${yaml})
