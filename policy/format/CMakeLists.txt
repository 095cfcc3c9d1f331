# yaml-cpp's archive cannot go into a plugin.
set(yaml $<IF:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>,external::yaml-cpp,PkgConfig::yaml>)
bulkhead_library(format PARTS decision EXTERNAL ${yaml})
