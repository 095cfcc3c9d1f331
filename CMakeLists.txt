cmake_minimum_required(VERSION 3.25)
project(bulkhead VERSION 0.1.0 LANGUAGES C CXX)

option(BULKHEAD_TESTS "Build the tests" ON)
option(BULKHEAD_STATIC "Link in the libraries that Debian has as archives, so that `run` starts sooner" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -fstack-protector-strong)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-Wl,-z,relro,-z,now)
include_directories(${PROJECT_SOURCE_DIR})

include(GNUInstallDirs)
include(cmake/library.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp) # its archive cannot go into a plugin
external_library(libbpf elf z) # Debian 13's archive of libelf is incomplete
external_library(sqlite3)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
find_library(civetweb civetweb REQUIRED)

add_subdirectory(bpf)
add_subdirectory(policy)
add_subdirectory(agent)
add_subdirectory(deploy)
if(BULKHEAD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
