set(variants _plain)
if(BULKHEAD_TESTS)
    list(APPEND variants _asan _tsan)
endif()
set(flags_plain "")
# UBSan's checks of every pointer would double the time to compile. ASan finds most such faults, and scripts/fuzz has all.
set(flags_asan -O0 -fsanitize=address,undefined -fno-sanitize=null,alignment,vptr,pointer-overflow -fno-sanitize-recover=all
    --param=asan-instrumentation-with-call-threshold=0)
set(flags_tsan -O0 -fsanitize=thread)

# Lets a target, and those that link to it, include the current folder's headers by their path in the repository.
# Nothing else is on the include path, so a header of a library that is not linked is not found.
function(expose_headers target scope)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
    string(REPLACE / - name ${folder})
    set(link ${PROJECT_BINARY_DIR}/include/${name}/${folder})
    cmake_path(GET link PARENT_PATH parent)
    file(MAKE_DIRECTORY ${parent})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${link} SYMBOLIC)
    target_include_directories(${target} ${scope} ${PROJECT_BINARY_DIR}/include/${name})
endfunction()

# Most of a file's time would go to the libraries' headers, so each variant of the build compiles those once.
function(precompile_headers)
    file(CONFIGURE OUTPUT empty.cpp CONTENT "")
    foreach(variant ${variants})
        add_library(pch${variant} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
        target_compile_options(pch${variant} PRIVATE ${flags${variant}})
        target_precompile_headers(pch${variant} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h)
    endforeach()
endfunction()

# Compiles a target as `_plain`, `_asan` or `_tsan`. The sources of a folder are compiled together, in a few units, so
# that they instantiate their templates once.
function(compile_as target variant)
    target_compile_options(${target} PRIVATE ${flags${variant}})
    target_link_options(${target} PRIVATE ${flags${variant}})
    target_precompile_headers(${target} REUSE_FROM pch${variant})
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    get_target_property(sources ${target} SOURCES)
    foreach(source ${sources})
        cmake_path(GET source PARENT_PATH folder)
        cmake_path(GET folder FILENAME group)
        set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endforeach()
endfunction()

# Adds bulkhead_NAME from the current folder's sources, and any SUBFOLDERS'. It may use the PARTS, which are other such
# libraries. For the tests it also adds bulkhead_NAME_asan and bulkhead_NAME_tsan, which are built only where needed.
function(bulkhead_library name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SUBFOLDERS;PARTS;EXTERNAL")
    list(TRANSFORM arg_SUBFOLDERS APPEND /*.cpp)
    file(GLOB sources CONFIGURE_DEPENDS *.cpp ${arg_SUBFOLDERS})
    foreach(variant ${variants})
        string(REPLACE _plain "" suffix ${variant})
        list(TRANSFORM arg_PARTS REPLACE ".+" "bulkhead_\\0${suffix}" OUTPUT_VARIABLE parts)
        set(target bulkhead_${name}${suffix})
        add_library(${target} STATIC EXCLUDE_FROM_ALL ${sources})
        target_link_libraries(${target} PUBLIC ${parts} ${arg_EXTERNAL})
        expose_headers(${target} PUBLIC)
        compile_as(${target} ${variant})
    endforeach()
endfunction()

# Adds the program NAME from the subfolder of that name.
function(bulkhead_program name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PARTS;EXTERNAL")
    file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
    list(TRANSFORM arg_PARTS PREPEND bulkhead_)
    add_executable(${name} ${sources})
    target_link_libraries(${name} PRIVATE ${arg_PARTS} ${arg_EXTERNAL})
    compile_as(${name} _plain)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

# Adds external::NAME, which links a library's archive in where the expression `is_static` holds. The other arguments
# are the shared libraries that the archive needs.
function(external_library name is_static)
    add_library(external::${name} INTERFACE IMPORTED)
    string(REPLACE ";" "$<SEMICOLON>" archive "-l:lib${name}.a;${ARGN}")
    target_link_libraries(external::${name} INTERFACE "$<IF:${is_static},${archive},-l${name}>")
endfunction()
