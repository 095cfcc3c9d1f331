#include "base/result.h"

namespace bulkhead {

Failure format_failure(int code, bool adds_errno_text, fmt::string_view format, fmt::format_args args) {
    return Failure(Error{fmt::vformat(format, args) + (adds_errno_text ? ": " + errno_text(code) : ""), code});
}

Failure pending(std::string reason) {
    return Failure(Error{.message = std::move(reason), .is_pending = true});
}

std::string errno_text(int code) {
    return std::generic_category().message(code);
}

Error with_context(std::string_view context, Error error) {
    error.message = fmt::format("{}: {}", context, error.message);
    return error;
}

} // namespace bulkhead
