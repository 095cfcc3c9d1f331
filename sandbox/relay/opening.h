// Tells from a client's first bytes what it speaks.
#pragma once

#include "sandbox/relay/filter.h"

namespace bulkhead::relay {

enum class Speech { undecided, tls, http, other, malformed };

// It holds the client's bytes back, and is done once it knows.
class Opening final : public Filter {
  public:
    // With `passes_greeting` the server may speak first, as in SSH and SMTP.
    explicit Opening(bool passes_greeting) : passes_greeting_(passes_greeting) {}

    void from_client(std::string_view bytes) override;
    [[nodiscard]] bool wants_server() const override { return passes_greeting_; }

    std::string held;
    Speech speech = Speech::undecided;
    std::string server_name; // of TLS, in lower case. Empty if there is none

  private:
    bool passes_greeting_;
};

} // namespace bulkhead::relay
