// Passes the HTTP/1 requests that are allowed. It writes each anew, so the server reads exactly what was decided.
// Responses pass as they arrive, and are parsed only to learn where each ends.
#pragma once

#include "sandbox/relay/filter.h"
#include "sandbox/relay/request.h"

#include <http_parser.h>

#include <deque>

namespace bulkhead::relay {

// A whole response, which closes the connection.
std::string error_response(unsigned status, const std::string &message);

class HttpFilter final : public Filter {
  public:
    struct Hooks {
        // It may change the request. An error is the text of a 403.
        std::function<Result<>(Request &)> admit;
        std::function<void(const Request &, const std::string &cause)> note_ambiguous;
        std::function<void(std::string &)> edit_response = [](std::string &) {}; // one piece, whose size must stay
    };

    explicit HttpFilter(Hooks hooks);
    HttpFilter(const HttpFilter &) = delete;
    HttpFilter &operator=(const HttpFilter &) = delete;

    void from_client(std::string_view bytes) override;
    void from_server(std::string_view bytes) override;
    [[nodiscard]] bool wants_client() const override { return stage_ != Stage::waiting; }

    std::string farewell; // once it is done: the response to a refused request, or empty

  private:
    enum class Stage {
        head,
        body,
        waiting, // for the responses so far, before a refusal or after an upgrade
        tunnel,  // a WebSocket
    };

    void advance();
    Result<size_t> parse(std::string_view bytes);
    Result<size_t> read_head(std::string_view input);
    void end_response();
    void stop(std::string response);

    static const http_parser_settings &request_callbacks();
    static const http_parser_settings &response_callbacks();

    Hooks hooks_;
    Stage stage_ = Stage::head;
    std::string input_;
    size_t searched_ = 0; // of input_, for the end of a head
    http_parser requests_{}, responses_{};
    Request request_;
    bool has_head_ = false, is_complete_ = false, is_chunked_ = false;
    struct Pending {
        bool is_head, wants_socket;
    };
    std::deque<Pending> unanswered_;
    bool has_lost_track_ = false; // of the responses
};

} // namespace bulkhead::relay
