// Why a request is not served, and the count and the log of those that the boundary refuses.
#pragma once

#include "http/server.h"

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <mutex>

namespace bulkhead::gateway {

struct Refusal {
    unsigned status = 403;
    std::string reason;
    std::string detail;
    std::string path_project; // empty where there is none, or the caller may not know it
};

template <typename T> using Checked = tl::expected<T, Refusal>;

inline tl::unexpected<Refusal> refuse(unsigned status, std::string reason, std::string detail = "") {
    return tl::unexpected(Refusal{status, std::move(reason), std::move(detail)});
}

http::Response json_response(unsigned status, const nlohmann::json &body, http::Fields headers = {});

// What is known of a request by the time that it is refused.
struct Attempt {
    std::string route, project, path;
};

class Refusals {
  public:
    explicit Refusals(std::function<void(std::string_view)> log);

    // Safe from any thread.
    http::Response answer(const Attempt &attempt, const Refusal &refusal);
    void record(const Attempt &attempt, const Refusal &refusal); // for an answer that has begun
    [[nodiscard]] std::string metrics() const;

  private:
    std::function<void(std::string_view)> log_;
    mutable std::mutex mutex_;
    std::map<std::pair<std::string, std::string>, uint64_t> counts_; // by route and reason
};

inline constexpr std::array file_routes = {"list", "read", "raw", "tree", "archive"};

} // namespace bulkhead::gateway
