// Follows one collection of the API server, on a thread that lasts as long as the process.
#pragma once

#include "cluster/api_server.h"
#include "cluster/loop.h"

namespace bulkhead::cluster {

// By name. A deleted object is null.
using Changes = std::map<std::string, Json>;

class Informer {
  public:
    struct Options {
        std::string path, selector;     // the second is a part of a query, or empty
        std::function<Json(Json)> trim; // to what the caller needs of an object, if it is given
    };

    Informer(const Account &account, Options options, Signal &signal, Notice notice);

    // Since the last call. None until a whole list has come: a part of one never passes for deletions.
    std::optional<Changes> take();

  private:
    void follow();
    Result<> list();
    Result<> watch();
    [[nodiscard]] Json trimmed_object(Json object) const;

    ApiServer server_;
    Options options_;
    Signal &signal_;
    Notice notice_;
    std::string resume_at_;                 // a resourceVersion, or empty if a list is needed
    std::map<std::string, uint64_t> known_; // each object's version

    std::mutex mutex_;
    std::optional<Changes> changes_;
};

} // namespace bulkhead::cluster
