#include "base/microhttpd.h"

#include <dlfcn.h>

namespace bulkhead::http {
namespace {

Microhttpd loaded;

} // namespace

Result<> load_microhttpd() {
    void *library = dlopen("libmicrohttpd.so.12", RTLD_NOW);
    if (library == nullptr) {
        return fail("cannot load libmicrohttpd, which Debian has as libmicrohttpd12: {}", dlerror());
    }
    bool lacks_one = false;
#define BULKHEAD_FIND(name)                                                              \
    loaded.name = reinterpret_cast<decltype(loaded.name)>(dlsym(library, "MHD_" #name)); \
    lacks_one |= loaded.name == nullptr;
    BULKHEAD_EACH_MHD_FUNCTION(BULKHEAD_FIND)
#undef BULKHEAD_FIND
    return lacks_one ? fail("this release of libmicrohttpd lacks a function; it needs 0.9.72 or later") : Result<>();
}

const Microhttpd &mhd() {
    return loaded;
}

} // namespace bulkhead::http
