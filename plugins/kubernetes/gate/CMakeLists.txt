# Static, since it runs on the node and not in the image.
add_executable(bulkhead-gate EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(bulkhead-gate PRIVATE bulkhead_kubernetes)
target_link_options(bulkhead-gate PRIVATE -static)
set_target_properties(bulkhead-gate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
