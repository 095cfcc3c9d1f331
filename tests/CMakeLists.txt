find_package(GTest REQUIRED)
find_program(PYTHON python3 PATHS /usr/bin NO_DEFAULT_PATH REQUIRED) # Debian's, which sees its pytest

# The tests are compiled once: the sanitizers' work is in the libraries.
file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
add_library(unit_objects OBJECT ${sources})
target_compile_options(unit_objects PRIVATE -O0)
set(parts bulkhead_audit bulkhead_sandbox bulkhead_tree)
foreach(suffix "" _sanitized)
    list(TRANSFORM parts APPEND "${suffix}" OUTPUT_VARIABLE libraries)
    add_executable(unit${suffix} $<TARGET_OBJECTS:unit_objects>)
    target_link_libraries(unit${suffix} PRIVATE ${libraries} GTest::gmock_main)
    add_test(NAME unit${suffix} COMMAND unit${suffix} --gtest_brief=1)
    set_tests_properties(unit${suffix} PROPERTIES LABELS unit)
endforeach()

add_library(walk MODULE kernel/walk.cpp)
target_link_libraries(walk PRIVATE bulkhead_policy)

set(pytest env BULKHEAD_BUILD=${PROJECT_BINARY_DIR} ${PYTHON} -B -m pytest -q)
add_test(NAME cli COMMAND ${pytest} tests/cli WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(cli PROPERTIES LABELS cli)
foreach(series 6.1 6.12)
    add_test(NAME kernel-${series} COMMAND scripts/vm --kernel ${series} -- ${pytest} tests/kernel
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(kernel-${series} PROPERTIES LABELS kernel)
endforeach()
