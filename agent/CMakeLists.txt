find_program(PROTOC protoc REQUIRED)
add_custom_command(OUTPUT nri.pb.cc nri.pb.h DEPENDS kubernetes/nri.proto
    COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR}/kubernetes --cpp_out=. nri.proto)
add_library(bulkhead_nri STATIC nri.pb.cc)
target_include_directories(bulkhead_nri SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(bulkhead_nri PUBLIC external::protobuf-lite)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp ../sandbox/*.cpp ../gateway/*.cpp ../migrate/*.cpp)
bulkhead_library(agent SANITIZED SOURCES ${sources} PARTS policy
    EXTERNAL bulkhead_nri bulkhead_skeleton external::libbpf external::sqlite3 external::nettle PkgConfig::prometheus
             ${civetweb} ${libcsv} Threads::Threads)
add_subdirectory(../cli cli)
add_subdirectory(../cli/spank spank)
