# scripts/fuzz builds this. The unit tests replay the seeds through the same targets.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fuzzer ${sources})
target_include_directories(fuzzer PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzzer PRIVATE bulkhead_compile bulkhead_gateway bulkhead_kubernetes bulkhead_migrate bulkhead_relay)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
