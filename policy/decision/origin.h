// Where something was declared: file:line, a flag or a preset. Safe to print.
#pragma once

#include <fmt/core.h>

#include <memory>
#include <string>

namespace bulkhead::policy {

// The lines of a file share its name, which would otherwise be a third of the agent's memory.
class Origin {
  public:
    Origin() = default;
    Origin(std::string text) : source_(std::make_shared<const std::string>(std::move(text))) {}
    Origin(const char *text) : Origin(std::string(text)) {}

    [[nodiscard]] Origin at_line(int line) const {
        Origin origin = *this;
        origin.line_ = line;
        return origin;
    }

    [[nodiscard]] int line() const { return line_; }
    [[nodiscard]] bool has_source_of(const Origin &other) const { return source_ == other.source_; }

    [[nodiscard]] std::string text() const {
        return !source_ ? "" : *source_ + (line_ != 0 ? ":" + std::to_string(line_) : "");
    }
    bool operator==(const Origin &other) const { return text() == other.text(); }

  private:
    std::shared_ptr<const std::string> source_;
    int line_ = 0;
};

} // namespace bulkhead::policy

template <> struct fmt::formatter<bulkhead::policy::Origin> {
    static constexpr auto parse(format_parse_context &context) { return context.begin(); }
    static auto format(const bulkhead::policy::Origin &origin, format_context &context) {
        return fmt::format_to(context.out(), "{}", origin.text());
    }
};
