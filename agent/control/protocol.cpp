#include "agent/control/protocol.h"

#include "base/text.h"

#include <nlohmann/json.hpp>
#include <sys/socket.h>

#include <algorithm>
#include <climits>

namespace bulkhead::policy {
void to_json(nlohmann::json &value, const Origin &origin) {
    value = origin.text();
}

void from_json(const nlohmann::json &value, Origin &origin) {
    origin = value.get<std::string>();
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Entry, kind, path, origin, from_preset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(View, source, target, origin)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rule, rights, origin)

// Not as an object: its keys would have to be Unicode.
void to_json(nlohmann::json &value, const RuleSet &rules) {
    value = std::vector<std::pair<std::string, Rule>>(rules.begin(), rules.end());
}

void from_json(const nlohmann::json &value, RuleSet &rules) {
    const auto pairs = value.get<std::vector<std::pair<std::string, Rule>>>();
    rules = {pairs.begin(), pairs.end()};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Question, project, access, path, exists, sandboxes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Explanation, project, path, allowed, enforced, reason, owner_project, rules, remedy)
} // namespace bulkhead::policy

namespace bulkhead::control {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HeldRule, fd, beneath, rights, pinned, origin, is_private, path)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Status, enforcing, version, hooks, projects, bindings, conceal, metrics_address,
                                   problems, notes, config_directory, state_directory, reload_error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ProjectInfo, name, audit, entries, views, partitions, caller_is_bound,
                                                caller_is_nested, job, job_entries, object_prefixes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallerInfo, is_confined, project, sandboxes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallerRequest, cgroup, socket)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobInfo, needs_account, project)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobRequest, job, uid, has_account, account, has_tasks, is_extern, read_only,
                                   read_write)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(StatusRequest, is_brief)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AddRootRequest, project, path, is_written)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BindRequest, project, cgroup)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UnbindRequest, cgroup)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProjectRequest, project)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ConfineRequest, project, session, has_rules, rules)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NoteRequest, lines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReloadRequest, is_forced)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DenialsRequest, after)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DenialPage, lines, reached, is_last)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WhyRequest, question, pid)

namespace {

// In the variants' order.
constexpr std::array request_types = {"status", "detach",  "bind", "unbind",   "project", "confine", "note",
                                      "reload", "denials", "why",  "add-root", "job",     "caller"};
constexpr std::array reply_types = {"done", "status", "project", "denials", "why", "job", "caller"};

constexpr int max_depth = 6;
constexpr size_t max_label_size = 512;

// Paths are bytes and JSON is Unicode, so each byte travels as the code point of its value.
std::string as_code_points(std::string_view bytes) {
    std::string text;
    for (const unsigned char byte : bytes) {
        if (byte >= 0x80) {
            text += static_cast<char>(0xc0 | byte >> 6);
        }
        text += static_cast<char>(byte >= 0x80 ? byte & 0xbf : byte);
    }
    return text;
}

std::string as_bytes(std::string_view text) {
    std::string bytes;
    for (size_t at = 0; at < text.size(); at++) {
        const bool is_pair = (text[at] & 0xfe) == 0xc2 && at + 1 < text.size();
        bytes += is_pair ? static_cast<char>(text[at] << 6 | (text[at + 1] & 0x3f)) : text[at];
        at += is_pair ? 1 : 0;
    }
    return bytes;
}

void recode(json &value, std::string (*convert)(std::string_view)) {
    if (value.is_string()) {
        value = convert(value.get_ref<const std::string &>());
    } else if (value.is_structured()) {
        for (json &element : value) {
            recode(element, convert);
        }
    }
}

std::string as_line(json message) {
    recode(message, as_code_points);
    return message.dump() + '\n';
}

template <typename Variant, size_t Count>
std::string encode_variant(const Variant &variant, const std::array<const char *, Count> &types) {
    json message;
    std::visit(
        [&]<typename T>(const T &body) {
            if constexpr (!std::is_empty_v<T>) {
                message = body;
            }
        },
        variant);
    message["type"] = types.at(variant.index());
    return as_line(std::move(message));
}

template <typename Variant, size_t Index = 0> Result<Variant> alternative(size_t index, const json &message) {
    if constexpr (Index == std::variant_size_v<Variant>) {
        return fail("unknown message type; the agent and the command may be of different versions");
    } else if (index != Index) {
        return alternative<Variant, Index + 1>(index, message);
    } else if constexpr (std::is_empty_v<std::variant_alternative_t<Index, Variant>>) {
        return Variant(std::in_place_index<Index>);
    } else {
        return Variant(message.get<std::variant_alternative_t<Index, Variant>>());
    }
}

template <typename Variant, size_t Count>
Result<Variant> decode_variant(std::string_view line, const std::array<const char *, Count> &types) {
    try {
        json message = json::parse(line, [](int depth, json::parse_event_t, json &value) {
            if (value.is_number_float()) { // converting one that is too large is undefined
                throw std::domain_error("a number is not a whole one of 64 bits");
            }
            return depth <= max_depth ? true : throw std::length_error("it is nested too deeply");
        });
        recode(message, as_bytes);
        const auto type = message.at("type").get<std::string>();
        if (type == "error") {
            return fail("{}", message.at("message").get<std::string>());
        }
        return alternative<Variant>(std::ranges::find(types, type) - types.begin(), message);
    } catch (const std::exception &error) {
        return fail("bad message: {}", inert(std::string_view(error.what()).substr(0, 200)));
    }
}

Result<> check(const ConfineRequest &request) {
    if (request.rules.size() > max_sandbox_rules) {
        return fail("a sandbox has {} rules; the limit is {}", request.rules.size(), max_sandbox_rules);
    }
    const auto is_name = [](const std::string &name) {
        return !name.empty() && name.size() <= NAME_MAX && name.find('\0') == std::string::npos;
    };
    const auto is_sound = [&](const HeldRule &rule) {
        return rule.fd >= 0 && rule.path.size() < PATH_MAX && rule.origin.size() <= max_label_size &&
               std::ranges::all_of(rule.beneath, is_name);
    };
    if (request.session.size() > max_label_size || !std::ranges::all_of(request.rules, is_sound)) {
        return fail("bad message: a descriptor, a name or a label of over {} bytes", max_label_size);
    }
    return {};
}

} // namespace

std::string socket_path() {
    const char *path = getenv("BULKHEAD_SOCKET");
    return path != nullptr && *path != '\0' ? path : "/run/bulkhead/agent.sock";
}

Result<sockaddr_un> socket_address(const std::string &path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path.copy(address.sun_path, sizeof(address.sun_path) - 1) != path.size()) {
        return fail("the socket's path {} is longer than {} bytes", inert(path), sizeof(address.sun_path) - 1);
    }
    return address;
}

std::string encode(const Request &request) {
    return encode_variant(request, request_types);
}

std::string encode(const Result<Reply> &reply) {
    return reply ? encode_variant(*reply, reply_types)
                 : as_line({{"type", "error"}, {"message", reply.error().message}});
}

Result<Request> decode_request(std::string_view line) {
    Request request = TRY(decode_variant<Request>(line, request_types));
    if (const auto *confine = std::get_if<ConfineRequest>(&request)) {
        TRY(check(*confine));
    }
    if (auto *addition = std::get_if<AddRootRequest>(&request)) {
        addition->path = TRY(policy::normal_path(addition->path));
    }
    if (auto *why = std::get_if<WhyRequest>(&request)) {
        why->question.path = TRY(policy::normal_path(why->question.path));
        if (why->question.sandboxes.size() > 1) {
            return fail("bad message: more than one policy");
        }
    }
    return request;
}

Result<Reply> decode_reply(std::string_view line) {
    return decode_variant<Reply>(line, reply_types);
}

} // namespace bulkhead::control
