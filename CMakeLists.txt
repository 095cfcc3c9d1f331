cmake_minimum_required(VERSION 3.25)
project(bulkhead VERSION 0.2.0 LANGUAGES C CXX)

option(BULKHEAD_TESTS "Build the tests" ON)
option(BULKHEAD_FUZZ "Build the fuzzer, as scripts/fuzz does" OFF)
option(BULKHEAD_STATIC "Link in the libraries that Debian has as archives, so that `run` starts sooner" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
add_compile_options(-fPIC) # for the Slurm plugin, and everywhere, so that one precompiled header fits all
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -fstack-protector-strong)
add_compile_definitions(_GLIBCXX_ASSERTIONS BULKHEAD_VERSION="${PROJECT_VERSION}")
add_link_options(-Wl,-z,relro,-z,now,--gc-sections,--as-needed)

include(GNUInstallDirs)
include(cmake/library.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
include(cmake/fmt.cmake)
external_library(yaml-cpp)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
external_library(libbpf elf z) # Debian 13's archive of libelf is incomplete
external_library(protobuf-lite)
external_library(sqlite3)
external_library(libutf8proc)
set(libcsv $<IF:$<BOOL:${BULKHEAD_STATIC}>,-l:libcsv.a,-lcsv>)
foreach(name archive:libarchive libpq:libpq microhttpd:libmicrohttpd nettle:nettle prometheus:prometheus-cpp-core
        systemd:libsystemd) # only bulkheadd links these
    string(REPLACE : ";" name ${name})
    list(INSERT name 1 REQUIRED IMPORTED_TARGET)
    pkg_check_modules(${name})
endforeach()
precompile_headers()

# docs/development.md draws which may use which, and tests/cli/test_layers.py holds them to it. The build starts
# them in this order, and cli takes longest.
foreach(folder cli base bpf policy site config compile api http denials sandbox plugins agent gateway migrate deploy)
    add_subdirectory(${folder})
endforeach()
if(BULKHEAD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
if(BULKHEAD_FUZZ)
    add_subdirectory(tests/fuzz)
endif()
