cmake_minimum_required(VERSION 3.25)
project(bulkhead VERSION 0.2.0 LANGUAGES C CXX)

option(BULKHEAD_TESTS "Build the tests" ON)
option(BULKHEAD_FUZZ "Build the fuzzer, as scripts/fuzz does" OFF)
option(BULKHEAD_STATIC "Link in the libraries that Debian has as archives, so that `run` starts sooner" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -fstack-protector-strong)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-Wl,-z,relro,-z,now,--gc-sections)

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
external_library(nettle)
external_library(libutf8proc)
set(libcsv $<IF:$<BOOL:${BULKHEAD_STATIC}>,-l:libcsv.a,-lcsv>)
pkg_check_modules(microhttpd REQUIRED libmicrohttpd) # for its header: base/microhttpd.h loads it
pkg_check_modules(libpq REQUIRED libpq)              # the same, in fleet/libpq.h

# Each may use only those before it. docs/development.md draws them.
foreach(folder base bpf policy
        config
        agent sandbox gateway migrate fleet cli deploy)
    add_subdirectory(${folder})
endforeach()
# Every node keeps the program in memory, and these do little work for their size.
target_compile_options(bulkhead PRIVATE -Os)
foreach(part agent audit control fleet kernel kubernetes metrics migrate requests sandbox slurm workloads)
    target_compile_options(bulkhead_${part} PRIVATE -Os)
endforeach()
if(BULKHEAD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
if(BULKHEAD_TESTS OR BULKHEAD_FUZZ)
    add_subdirectory(tests/fuzz)
endif()
