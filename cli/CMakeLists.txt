file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(bulkhead ${sources})
expose_headers(bulkhead PRIVATE)
target_link_libraries(bulkhead PRIVATE bulkhead_agent bulkhead_gateway bulkhead_migrate bulkhead_sandbox)
set_target_properties(bulkhead PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(spank)
