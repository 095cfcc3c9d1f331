set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)

# Lets a target, and those that link to it, include the current folder's headers by their path in the repository.
# Nothing else is on the include path, so a header of a library that is not linked is not found.
function(expose_headers target scope)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
    set(link ${PROJECT_BINARY_DIR}/include/${target}/${folder})
    cmake_path(GET link PARENT_PATH parent)
    file(MAKE_DIRECTORY ${parent})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${link} SYMBOLIC)
    target_include_directories(${target} ${scope} ${PROJECT_BINARY_DIR}/include/${target})
endfunction()

# Adds bulkhead_NAME from the current folder's sources, and any SUBFOLDERS'. It may use the PARTS, which are other
# such libraries. SANITIZED also adds bulkhead_NAME_sanitized, for the unit tests.
function(bulkhead_library name)
    cmake_parse_arguments(PARSE_ARGV 1 arg SANITIZED "" "SUBFOLDERS;PARTS;EXTERNAL")
    list(TRANSFORM arg_SUBFOLDERS APPEND /*.cpp)
    file(GLOB sources CONFIGURE_DEPENDS *.cpp ${arg_SUBFOLDERS})
    list(TRANSFORM arg_PARTS PREPEND bulkhead_)
    add_library(bulkhead_${name} STATIC ${sources})
    expose_headers(bulkhead_${name} PUBLIC)
    target_link_libraries(bulkhead_${name} PUBLIC ${arg_PARTS} ${arg_EXTERNAL})
    if(arg_SANITIZED AND BULKHEAD_TESTS)
        list(TRANSFORM arg_PARTS APPEND _sanitized)
        add_library(bulkhead_${name}_sanitized STATIC ${sources})
        target_include_directories(bulkhead_${name}_sanitized PUBLIC ${PROJECT_BINARY_DIR}/include/bulkhead_${name})
        target_link_libraries(bulkhead_${name}_sanitized PUBLIC ${arg_PARTS} ${arg_EXTERNAL})
        target_compile_options(bulkhead_${name}_sanitized PUBLIC ${sanitizers} -O0)
        target_link_options(bulkhead_${name}_sanitized PUBLIC ${sanitizers})
        set_target_properties(bulkhead_${name}_sanitized PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endif()
endfunction()

# Adds external::NAME, for a package of pkg-config that BULKHEAD_STATIC applies to. The other arguments are
# the shared libraries that its archive needs.
function(external_library name)
    pkg_check_modules(${name} REQUIRED ${name})
    set(libraries ${${name}_LIBRARIES})
    if(BULKHEAD_STATIC)
        list(TRANSFORM libraries REPLACE ".+" "-l:lib\\0.a")
        list(APPEND libraries ${ARGN})
    endif()
    add_library(external::${name} INTERFACE IMPORTED)
    target_include_directories(external::${name} INTERFACE ${${name}_INCLUDE_DIRS})
    target_link_directories(external::${name} INTERFACE ${${name}_LIBRARY_DIRS})
    target_link_libraries(external::${name} INTERFACE ${libraries})
endfunction()
