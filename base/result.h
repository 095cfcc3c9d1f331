// The one way that a function reports failure. Lower layers return errors, and the top prints them.
#pragma once

#include <fmt/core.h>
#include <tl/expected.hpp>

#include <cerrno>
#include <functional>
#include <string>
#include <system_error>

namespace bulkhead {

struct Error {
    std::string message;
    int code = 0;            // an errno, where one was the cause
    bool is_pending = false; // nothing has been done, and the same call may succeed in a moment
};

template <typename T = void> class [[nodiscard]] Result : public tl::expected<T, Error> {
  public:
    using tl::expected<T, Error>::expected;
};

// Takes a line for the user or the log, from code that may not print.
using Notice = std::function<void(std::string_view)>;

using Failure = tl::unexpected<Error>;

Failure format_failure(int code, bool adds_errno_text, fmt::string_view format, fmt::format_args args);

template <typename... Args> Failure fail(fmt::format_string<Args...> format, Args &&...args) {
    return format_failure(0, false, format, fmt::make_format_args(args...));
}

// With an errno for the caller to act on, which the message leaves out.
template <typename... Args> Failure fail_as(int code, fmt::format_string<Args...> format, Args &&...args) {
    return format_failure(code, false, format, fmt::make_format_args(args...));
}

// The message ends with the text of the errno.
template <typename... Args> Failure fail_with(int code, fmt::format_string<Args...> format, Args &&...args) {
    return format_failure(code, true, format, fmt::make_format_args(args...));
}

template <typename... Args> Failure fail_errno(fmt::format_string<Args...> format, Args &&...args) {
    return format_failure(errno, true, format, fmt::make_format_args(args...));
}

// The agent never blocks: it retries a request that fails with this.
Failure pending(std::string reason);

std::string errno_text(int code);
Error with_context(std::string_view context, Error error); // as "CONTEXT: MESSAGE"

template <typename T> T take(Result<T> &result) {
    if constexpr (!std::is_void_v<T>) {
        return std::move(*result);
    }
}

} // namespace bulkhead

// The value of a Result, or else a return of its error.
#define TRY(...)                                                       \
    ({                                                                 \
        auto try_result = (__VA_ARGS__);                               \
        if (!try_result) {                                             \
            return ::bulkhead::Failure(std::move(try_result.error())); \
        }                                                              \
        ::bulkhead::take(try_result);                                  \
    })
