#include "policy/format/variables.h"

#include "base/path.h"
#include "base/text.h"

namespace bulkhead::policy {

const Variables &unexpanded_variables() {
    static const Variables variables = {
        {"USER", "${USER}"},       {"HOME", "/${HOME}"},    {"WORKDIR", "/${WORKDIR}"},  {"PROJECT", "${PROJECT}"},
        {"SESSION", "${SESSION}"}, {"JOB_ID", "${JOB_ID}"}, {"CHECKOUT", "/${CHECKOUT}"}};
    return variables;
}

namespace {

Result<std::string> value_of(std::string_view name, const Variables &variables) {
    if (!unexpanded_variables().contains(name)) {
        return fail("unknown variable {}; choose from: USER, HOME, PROJECT, SESSION, JOB_ID, WORKDIR, CHECKOUT",
                    quote(name));
    }
    const auto found = variables.find(name);
    if (found == variables.end() || found->second.empty()) {
        return fail("${{{}}} has no value here", name);
    }
    const std::string &value = found->second;
    if (name == "HOME" || name == "WORKDIR" || name == "CHECKOUT") {
        return normal_path(value);
    }
    // A value of dots alone could join a dot beside it into `..`.
    if (value.find('/') != std::string::npos || value.find_first_not_of('.') == std::string::npos) {
        return fail("${{{}}} is {}, which is not a plain name", name, quote(value));
    }
    return value;
}

} // namespace

Result<std::string> expand(std::string_view text, const Variables &variables) {
    std::string result;
    for (size_t start = 0; (start = text.find("${")) != std::string_view::npos;) {
        const size_t end = text.find('}', start);
        if (end == std::string_view::npos) {
            return fail("a '${{' has no closing '}}'");
        }
        result += text.substr(0, start);
        result += TRY(value_of(text.substr(start + 2, end - start - 2), variables));
        text.remove_prefix(end + 1);
    }
    return result + std::string(text);
}

} // namespace bulkhead::policy
