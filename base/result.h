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
    int code = 0; // an errno, where one was the cause

    // Nothing has been done, and the same call may succeed in a moment. The loop waits for nothing: it calls again.
    [[nodiscard]] bool is_pending() const { return code == EINPROGRESS; }
};

template <typename T = void> class [[nodiscard]] Result : public tl::expected<T, Error> {
  public:
    using tl::expected<T, Error>::expected;
};

// Takes a line for the user or the log, from code that may not print.
using Notice = std::function<void(std::string_view)>;

using Failure = tl::unexpected<Error>;

template <typename... Args> Failure fail(fmt::format_string<Args...> format, Args &&...args) {
    return Failure(Error{fmt::format(format, std::forward<Args>(args)...)});
}

// With a code for the caller to act on, which the message leaves out.
template <typename... Args> Failure fail_as(int code, fmt::format_string<Args...> format, Args &&...args) {
    return Failure(Error{fmt::format(format, std::forward<Args>(args)...), code});
}

template <typename... Args> Failure fail_with(int code, fmt::format_string<Args...> format, Args &&...args) {
    return Failure(
        Error{fmt::format(format, std::forward<Args>(args)...) + ": " + std::generic_category().message(code), code});
}

template <typename... Args> Failure fail_errno(fmt::format_string<Args...> format, Args &&...args) {
    return fail_with(errno, format, std::forward<Args>(args)...);
}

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
