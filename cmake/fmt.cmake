# Adds external::fmt. Debian has no archive of fmt, so BULKHEAD_STATIC makes one from its headers.
if(NOT BULKHEAD_STATIC)
    add_library(external::fmt INTERFACE IMPORTED) # with no flag of its own, so that both kinds link the same objects
    target_link_libraries(external::fmt INTERFACE -lfmt)
    return()
endif()
file(CONFIGURE OUTPUT fmt.cpp CONTENT [=[
#define FMT_HEADER_ONLY
#include <fmt/format.h>
// The templates that fmt's headers leave to its library.
[[gnu::used]] auto *const writes = &fmt::detail::vformat_to<char>;
[[gnu::used]] auto const finds_locale = &fmt::detail::locale_ref::get<std::locale>;
]=])
add_library(fmt_archive STATIC ${PROJECT_BINARY_DIR}/fmt.cpp)
target_compile_options(fmt_archive PRIVATE -O2 -fkeep-inline-functions -ffunction-sections)
add_library(external::fmt ALIAS fmt_archive)
