#include "fleet/libpq.h"

#include <dlfcn.h>

namespace bulkhead::fleet {
namespace {

Libpq loaded;

} // namespace

Result<> load_libpq() {
    void *library = dlopen("libpq.so.5", RTLD_NOW);
    if (library == nullptr) {
        return fail("cannot load PostgreSQL's client library, which Debian has as libpq5: {}", dlerror());
    }
    bool lacks_one = false;
#define BULKHEAD_FIND(name)                                                            \
    loaded.name = reinterpret_cast<decltype(loaded.name)>(dlsym(library, "PQ" #name)); \
    lacks_one |= loaded.name == nullptr;
    BULKHEAD_EACH_PQ_FUNCTION(BULKHEAD_FIND)
#undef BULKHEAD_FIND
    return lacks_one ? fail("this release of PostgreSQL's client library lacks a function that bulkhead needs")
                     : Result<>();
}

const Libpq &pq() {
    return loaded;
}

} // namespace bulkhead::fleet
