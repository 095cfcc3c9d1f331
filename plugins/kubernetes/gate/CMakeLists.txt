# Static, since it runs on the node and not in the image.
add_executable(bulkhead-gate main.cpp loader.c)
target_link_libraries(bulkhead-gate PRIVATE bulkhead_kubernetes bulkhead_boot_skeleton)
target_link_options(bulkhead-gate PRIVATE -static)
set_target_properties(bulkhead-gate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
