# scripts/fuzz links them. With the other tests they are only compiled, so that they neither rot nor escape the linter.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fuzz_objects OBJECT ${sources})
target_include_directories(fuzz_objects PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzz_objects PUBLIC bulkhead_control bulkhead_maps bulkhead_nri ${libcsv})
if(NOT BULKHEAD_FUZZ)
    target_compile_options(fuzz_objects PRIVATE -O0)
    return()
endif()

# Of the larger libraries only the parsers are built, since the sanitizers make that slow.
set(parsers agent/audit/denial_json agent/kubernetes/plugin agent/kubernetes/pod gateway/conditions
    gateway/names_in_text migrate/map sandbox/git_config sandbox/git_index)
list(TRANSFORM parsers REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0.cpp")
add_executable(fuzzer ${parsers})
target_link_libraries(fuzzer PRIVATE fuzz_objects)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
