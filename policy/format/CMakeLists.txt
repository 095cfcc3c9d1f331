bulkhead_library(format PARTS decision EXTERNAL external::yaml-cpp)
