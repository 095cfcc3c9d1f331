// Admits what an admission policy cannot: a BulkheadProject, which needs the parser, and a command in a pod, whose
// labels the request does not carry.
#pragma once

#include "cluster/api_server.h"
#include "cluster/certificate.h"
#include "http/sockets.h"
#include "policy/format/config.h"

#include <mutex>

namespace bulkhead::cluster {

class Webhook {
  public:
    Webhook(const Account &account, std::string volume) : volume_(std::move(volume)), server_(account) {}

    // For as long as the process lasts. `host` is the name of its Service.
    Result<> serve(http::Listener listener, const std::string &host);
    // Has the ValidatingWebhookConfiguration of that name trust it.
    Result<> publish_certificate(ApiServer &server, const std::string &name) const;

    // Until the first call, it refuses everything. `selectors` is from Claims.
    void update(const policy::Config &base, Json selectors);

    Json review(const Json &request); // takes and gives an AdmissionReview

  private:
    struct Known {
        policy::Config templates;
        Json selectors;
    };

    Result<> admit(const Json &request);
    Result<> admit_command(const Json &request, const Json &selectors);
    Result<bool> may_use(const Json &request, const std::string &project);

    std::string volume_;
    Certificate certificate_;
    std::mutex known_mutex_, server_mutex_;
    std::shared_ptr<const Known> known_;
    ApiServer server_;
};

} // namespace bulkhead::cluster
