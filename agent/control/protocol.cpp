#include "agent/control/protocol.h"

#include "agent/control/json.h"
#include "base/text.h"
#include "policy/decision/explain.h"
#include "policy/decision/patterns.h"
#include "policy/format/project.h"

#include <algorithm>
#include <climits>

namespace bulkhead::policy {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Inquiry, access, path, exists, type)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Version, inode, size, changed)
} // namespace bulkhead::policy

namespace bulkhead::control {

using nlohmann::json;

// Launchers, gateways and Slurm steps of an earlier release outlive an upgrade. So no key is renamed, and a new one
// may be left out.
void to_json(json &value, const HeldRule &rule) {
    value = {{"fd", rule.fd},         {"beneath", rule.beneath},
             {"rights", rule.rights}, {"pinned", rule.is_protected},
             {"origin", rule.origin}, {"is_private", rule.is_private},
             {"path", rule.path},     {"from_preset", rule.from_preset}};
}

void from_json(const json &value, HeldRule &rule) {
    rule = {value.at("fd"),     value.at("beneath"),    value.at("rights"), value.at("pinned"),
            value.at("origin"), value.at("is_private"), value.at("path"),   value.value("from_preset", false)};
}

void to_json(json &value, const ConfineRequest &request) {
    value = {{"project", request.project}, {"session", request.session}, {"has_rules", request.has_rules},
             {"rules", request.rules},     {"mounts", request.mounts},   {"has_containers", request.has_containers}};
}

void from_json(const json &value, ConfineRequest &request) {
    request = {value.at("project"),
               value.at("session"),
               value.at("has_rules"),
               value.at("rules"),
               value.value("mounts", policy::OwnMounts()),
               value.value("has_containers", false)};
}

void to_json(json &value, const WhyRequest &request) {
    value = {{"question", request.inquiry}, {"pid", request.pid}};
    value["question"].update(
        {{"project", request.project}, {"sandboxes", request.sandboxes}, {"mounts", request.mounts}});
}

void from_json(const json &value, WhyRequest &request) {
    const json &question = value.at("question");
    request = {{question.at("access"), question.at("path"), question.at("exists"),
                question.value("type", policy::FileType::ordinary)},
               question.at("project"),
               question.at("sandboxes"),
               question.value("mounts", policy::OwnMounts()),
               value.at("pid")};
}

void to_json(json &value, const Explanation &answer) {
    value = {{"project", answer.project},   {"path", answer.path},     {"allowed", answer.allowed},
             {"enforced", answer.enforced}, {"reason", answer.reason}, {"owner_project", answer.owner_project},
             {"rules", answer.rules},       {"remedy", answer.remedy}, {"node_path", answer.node_path}};
}

void from_json(const json &value, Explanation &answer) {
    answer = {value.at("project"),  value.at("path"),   value.at("allowed"),
              value.at("enforced"), value.at("reason"), value.at("owner_project"),
              value.at("rules"),    value.at("remedy"), value.value("node_path", "")};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(AuthorizeRequest, inquiry, project)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkloadInfo, asked, cgroup, kind, project, mode, session, job, name_space, pod,
                                   container)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkloadList, workloads, withheld, knows_project, top)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkloadsRequest, cgroups, project)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HeldFile, fd, need)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VerdictsRequest, cgroup, files)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Verdicts, files)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FreezeRequest, cgroup, is_frozen)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Status, enforcing, version, hooks, projects, bindings, conceal,
                                                metrics_address, problems, notes, config_directory, state_directory,
                                                reload_error, fast_paths, absent_hooks, unknown_hooks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ProjectInfo, name, audit, entries, views, partitions, caller_is_bound,
                                                caller_is_nested, job, job_entries, object_prefixes, contested_prefixes,
                                                snapshots, takes_patterns, is_kept_apart, has_containers,
                                                caller_may_mount)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CallerInfo, is_confined, project, sandboxes, grants, mounts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallerRequest, cgroup, socket)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobInfo, needs_account, project)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobRequest, job, uid, has_account, account, has_tasks, is_extern, read_only,
                                   read_write)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(StatusRequest, is_brief)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileList, files, instances, owner)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FilesRequest, project, root)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VouchRequest, read, written, removed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BindRequest, project, cgroup)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UnbindRequest, cgroup)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProjectRequest, project)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NoteRequest, lines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ReloadRequest, is_forced, only_changes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DenialsRequest, after)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DenialPage, lines, reached, is_last)

namespace {

// In the variants' order.
constexpr std::array request_types = {"status", "detach",    "bind",      "unbind",   "project", "confine",
                                      "note",   "reload",    "denials",   "why",      "files",   "job",
                                      "caller", "authorize", "workloads", "verdicts", "freeze",  "vouch"};
constexpr std::array reply_types = {"done", "status", "project",   "denials",  "why",
                                    "job",  "caller", "workloads", "verdicts", "files"};

constexpr int max_depth = 6;
constexpr size_t max_text_size = 512;
constexpr ptrdiff_t max_sandbox_patterns = 6 * policy::max_patterns; // with those that they imply for snapshots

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

Result<> check(const policy::OwnMounts &mounts) {
    if (mounts.views.size() > policy::max_views ||
        mounts.private_directories.size() + mounts.kept.size() > max_sandbox_rules) {
        return fail("a sandbox has at most {} views, and {} mounts for its private directories", policy::max_views,
                    max_sandbox_rules);
    }
    std::vector<std::string> paths(mounts.kept.begin(), mounts.kept.end());
    for (const auto &[path, rule] : mounts.private_directories) {
        paths.push_back(path);
    }
    for (const policy::View &view : mounts.views) {
        paths.insert(paths.end(), {view.source, view.target});
    }
    const auto is_plain = [](const std::string &path) {
        return path != "/" && normal_path(path).value_or("/") == path;
    };
    return std::ranges::all_of(paths, is_plain) ? Result<>() : fail("bad message: the path of a mount is not plain");
}

Result<> check(const ConfineRequest &request) {
    TRY(check(request.mounts));
    if (request.rules.size() > max_sandbox_rules) {
        return fail("a sandbox has {} rules; the limit is {}", request.rules.size(), max_sandbox_rules);
    }
    if (std::ranges::count_if(request.rules, policy::is_pattern, &HeldRule::path) > max_sandbox_patterns) {
        return fail("a sandbox has at most {} patterns", policy::max_patterns);
    }
    const auto is_name = [](const std::string &name) {
        return !name.empty() && name.size() <= NAME_MAX && name.find('\0') == std::string::npos;
    };
    const auto is_sound = [&](const HeldRule &rule) {
        return rule.fd >= 0 && rule.path.size() < PATH_MAX && rule.origin.size() <= max_text_size &&
               std::ranges::all_of(rule.beneath, is_name);
    };
    if (request.session.size() > max_text_size || !std::ranges::all_of(request.rules, is_sound)) {
        return fail("bad message: a descriptor, a name, an origin or a session of over {} bytes", max_text_size);
    }
    return {};
}

} // namespace

std::string socket_path() {
    const char *path = getenv("BULKHEAD_SOCKET");
    return path != nullptr && *path != '\0' ? path : "/run/bulkhead/agent.sock";
}

void ProjectInfo::set_mode(policy::Mode mode) {
    audit = mode != policy::Mode::enforce;
    is_kept_apart = mode == policy::Mode::ownership;
}

policy::Mode ProjectInfo::mode() const {
    if (!audit) {
        return policy::Mode::enforce;
    }
    return is_kept_apart ? policy::Mode::ownership : policy::Mode::audit;
}

Explanation explain(const policy::Node &node, const policy::Subject &subject, const policy::Inquiry &inquiry) {
    policy::Verdict verdict = decide(node, subject, inquiry.question());
    return {.project = subject.project,
            .path = inquiry.path,
            .allowed = !verdict.refuses(),
            .enforced = verdict.is_enforced,
            .reason = verdict.refuses() ? std::string(policy::reason_name(verdict.reason)) : "",
            .owner_project = verdict.reason == BH_CROSS_PROJECT ? verdict.standing.owner->project : "",
            .rules = std::move(verdict.rules),
            .remedy = std::move(verdict.remedy)};
}

Explanation explain_data(const policy::Node &node, const policy::ProjectTerms &project,
                         const policy::Confinement &confinement, const policy::Inquiry &inquiry) {
    const Explanation whole = explain(node, make_subject(project, confinement, node.mounts), inquiry);
    return whole.allowed ? explain(node, make_subject(project.without_presets(), confinement, node.mounts), inquiry)
                         : whole;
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
    if (auto *why = std::get_if<WhyRequest>(&request)) {
        why->inquiry.path = TRY(normal_path(why->inquiry.path));
        TRY(check(why->mounts));
        if (why->sandboxes.size() > 1) {
            return fail("bad message: more than one policy");
        }
    }
    if (auto *authorize = std::get_if<AuthorizeRequest>(&request)) {
        authorize->inquiry.path = TRY(normal_path(authorize->inquiry.path));
    }
    const auto *listing = std::get_if<WorkloadsRequest>(&request);
    const auto *verdicts = std::get_if<VerdictsRequest>(&request);
    if ((listing != nullptr && listing->cgroups.size() > max_batch) ||
        (verdicts != nullptr && verdicts->files.size() > max_batch)) {
        return fail("bad message: more than {} cgroups or files", max_batch);
    }
    return request;
}

Result<Reply> decode_reply(std::string_view line) {
    return decode_variant<Reply>(line, reply_types);
}

} // namespace bulkhead::control
