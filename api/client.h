// A connection to the agent.
#pragma once

#include "api/protocol.h"
#include "base/fd.h"

namespace bulkhead::api {

class Client {
  public:
    // The error's code is ENOENT where no agent was started, and ECONNREFUSED where it has died.
    static Result<Client> connect();

    template <typename T> Result<typename T::Reply> call(const T &request) {
        Reply reply = TRY(exchange(request));
        auto *expected = std::get_if<typename T::Reply>(&reply);
        return expected ? Result<typename T::Reply>(std::move(*expected))
                        : fail("the agent gave the wrong kind of reply");
    }

  private:
    Result<Reply> exchange(const Request &request);

    os::Fd socket_;
};

// Over a connection of its own.
template <typename Request> Result<typename Request::Reply> ask(const Request &request) {
    return TRY(Client::connect()).call(request);
}

} // namespace bulkhead::api
