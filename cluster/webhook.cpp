#include "cluster/webhook.h"

#include "base/text.h"
#include "cluster/claims.h"

#include <microhttpd.h>

namespace bulkhead::cluster {
namespace {

constexpr size_t max_review_size = 8 << 20; // an object and its earlier version
constexpr int max_review_depth = 64;

Json parse_review(const std::string &text) {
    bool is_too_deep = false;
    const auto limit = [&](int depth, Json::parse_event_t /*event*/, Json & /*value*/) {
        is_too_deep |= depth > max_review_depth;
        return !is_too_deep;
    };
    Json review = Json::parse(text, limit, false);
    return is_too_deep ? Json() : review;
}

MHD_Result on_request(void *webhook, MHD_Connection *connection, const char * /*path*/, const char * /*method*/,
                      const char * /*version*/, const char *bytes, size_t *size, void **state) {
    auto *body = static_cast<std::string *>(*state);
    if (body == nullptr) {
        *state = new std::string;
        return MHD_YES;
    }
    if (*size != 0) {
        body->append(bytes, std::exchange(*size, 0));
        return body->size() <= max_review_size ? MHD_YES : MHD_NO;
    }
    std::string answer = text_of(static_cast<Webhook *>(webhook)->review(parse_review(*body)));
    MHD_Response *response = MHD_create_response_from_buffer(answer.size(), answer.data(), MHD_RESPMEM_MUST_COPY);
    MHD_add_response_header(response, "Content-Type", "application/json");
    const MHD_Result queued = MHD_queue_response(connection, MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return queued;
}

void on_request_end(void * /*context*/, MHD_Connection * /*connection*/, void **state,
                    MHD_RequestTerminationCode /*cause*/) {
    delete static_cast<std::string *>(*state);
}

} // namespace

Result<> Webhook::serve(http::Listener listener, const std::string &host) {
    certificate_ = TRY(Certificate::self_signed(host));
    const MHD_Daemon *daemon = MHD_start_daemon(
        MHD_USE_TLS | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION, 0, nullptr, nullptr, on_request,
        this, MHD_OPTION_LISTEN_SOCKET, listener.socket.release(), MHD_OPTION_HTTPS_MEM_KEY, certificate_.key.c_str(),
        MHD_OPTION_HTTPS_MEM_CERT, certificate_.text.c_str(), MHD_OPTION_NOTIFY_COMPLETED, on_request_end, nullptr,
        MHD_OPTION_CONNECTION_LIMIT, 256U, MHD_OPTION_PER_IP_CONNECTION_LIMIT, 32U, MHD_OPTION_CONNECTION_TIMEOUT, 120U,
        MHD_OPTION_END);
    return daemon != nullptr ? Result<>() : fail("cannot start the webhook's server");
}

Result<> Webhook::publish_certificate(ApiServer &server, const std::string &name) const {
    const std::string path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/" + name;
    const Json before = TRY(server.get(path));
    Json configuration = before;
    for (Json &webhook : configuration["webhooks"]) {
        webhook["clientConfig"]["caBundle"] = certificate_.bundle();
    }
    if (configuration != before) {
        TRY(server.replace(path, configuration));
    }
    return {};
}

void Webhook::update(const policy::Config &base, Json selectors) {
    auto known = std::make_shared<const Known>(Known{{.templates = base.templates}, std::move(selectors)});
    const std::scoped_lock lock(known_mutex_);
    known_ = std::move(known);
}

Result<bool> Webhook::may_use(const Json &request, const std::string &project) {
    const Json &user = field_at(request, "/userInfo");
    const Json attributes = {{"verb", "use"},
                             {"group", api_group},
                             {"resource", project.empty() ? "exemptions" : "bulkheadprojects"},
                             {"namespace", text_at(request, "/namespace")},
                             {"name", project}};
    const Json spec = {{"user", text_at(user, "/username")},
                       {"uid", text_at(user, "/uid")},
                       {"groups", field_at(user, "/groups")},
                       {"extra", field_at(user, "/extra")},
                       {"resourceAttributes", attributes}};
    const Json answer = TRY(
        server_.create("/apis/authorization.k8s.io/v1/subjectaccessreviews",
                       {{"apiVersion", "authorization.k8s.io/v1"}, {"kind", "SubjectAccessReview"}, {"spec", spec}}));
    return field_at(answer, "/status/allowed") == true;
}

// Anyone in the cluster can call the webhook, so the refusal names no project.
Result<> Webhook::admit_command(const Json &request, const Json &selectors) {
    const std::string name_space = text_at(request, "/namespace");
    if (!selectors.contains(name_space)) {
        return {};
    }
    const std::scoped_lock lock(server_mutex_);
    const auto labels = map_at(TRY(server_.get(fmt::format("/api/v1/namespaces/{}/pods/{}", name_space,
                                                           ApiServer::escaped(text_at(request, "/name"))))),
                               "/metadata/labels");
    for (const Json &selector : selectors.at(name_space)) {
        if (std::ranges::includes(labels, map_at(selector, "/labels")) &&
            !TRY(may_use(request, text_at(selector, "/project")))) {
            return fail("the pod's labels give it a project or an exemption, for which you lack the verb `use`");
        }
    }
    return {};
}

Result<> Webhook::admit(const Json &request) {
    std::unique_lock lock(known_mutex_);
    const std::shared_ptr<const Known> known = known_;
    lock.unlock();
    if (!known) {
        return fail("the controller is starting; try again");
    }
    if (text_at(request, "/operation") == "CONNECT") {
        return admit_command(request, known->selectors);
    }
    const Json &object = field_at(request, "/object");
    TRY(parse_resource(name_in(object), TRY(file_text_of(object)), known->templates, volume_));
    return {};
}

Json Webhook::review(const Json &request) {
    const Result<> admitted = admit(field_at(request, "/request"));
    Json response = {{"uid", text_at(request, "/request/uid")}, {"allowed", admitted.has_value()}};
    if (!admitted) {
        response["status"] = {{"code", MHD_HTTP_FORBIDDEN}, {"message", admitted.error().message}};
    }
    return {{"apiVersion", "admission.k8s.io/v1"}, {"kind", "AdmissionReview"}, {"response", response}};
}

} // namespace bulkhead::cluster
