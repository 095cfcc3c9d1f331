# Adds external::fmt. Debian has no archive of fmt, so this makes one from its headers.
file(CONFIGURE OUTPUT fmt.cpp CONTENT [=[
#define FMT_HEADER_ONLY
#include <fmt/format.h>
// The templates that fmt's headers leave to its library.
[[gnu::used]] auto *const writes = &fmt::detail::vformat_to<char>;
[[gnu::used]] auto const finds_locale = &fmt::detail::locale_ref::get<std::locale>;
]=])
add_library(fmt_archive STATIC EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/fmt.cpp)
target_compile_options(fmt_archive PRIVATE -O2 -fkeep-inline-functions -ffunction-sections)
add_library(external::fmt INTERFACE IMPORTED)
target_link_libraries(external::fmt INTERFACE $<IF:$<OR:${static},${in_launcher}>,fmt_archive,-lfmt>)
