#include "plugins/kubernetes/start_order.h"

#include "base/fd.h"

namespace bulkhead::kubernetes {

static std::string file_of(const std::string &directory, Step step) {
    return directory + (step == Step::pod_is_exempt ? "/pod-is-exempt" : "/folder-is-ready");
}

Result<> mark_step(const std::string &directory, Step step) {
    return os::replace_file(file_of(directory, step), "", 0600);
}

bool is_step_done(const std::string &directory, Step step) {
    return access(file_of(directory, step).c_str(), F_OK) == 0;
}

} // namespace bulkhead::kubernetes
