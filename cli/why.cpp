#include "agent/audit/denial_json.h"
#include "base/text.h"
#include "cli/denial_source.h"
#include "cli/folders.h"
#include "cli/output.h"

#include <nlohmann/json.hpp>

namespace bulkhead::cli {
namespace {

using Json = nlohmann::ordered_json;

Result<policy::Explanation> answer(const Arguments &arguments) {
    const sandbox::Options &options = arguments.run;
    if (arguments.path.empty() || (options.project.empty() && options.policy_file.empty() && arguments.pid == 0)) {
        return fail("why needs --project, --policy or --pid, then read, write or execute, then a path; or --denial");
    }
    const policy::Resolved place = policy::resolve(std::filesystem::absolute(arguments.path).native());
    policy::Question question{options.project, arguments.access, place.path, place.error != ENOENT};
    if (!options.policy_file.empty()) {
        question.sandboxes.push_back(TRY(sandbox::rules_of_policy(options)));
    }
    const std::string directory = config_directory(arguments);
    if (arguments.pid != 0 || agent_follows(directory)) { // what is in force may not be what the folder says
        return ask(control::WhyRequest{question, arguments.pid});
    }
    const bool has_config = !options.project.empty() || std::filesystem::exists(directory);
    const policy::Config config = has_config ? TRY(policy::load_config(directory)) : policy::Config();
    return policy::explain(config, TRY(policy::resolve_site(config)), question);
}

Result<audit::Denial> find_denial(const Arguments &arguments) {
    std::optional<audit::Denial> found;
    TRY(stored_denials(arguments, {.id = arguments.denial}, arguments.denial - 1,
                       [&](audit::Denial denial) { found = std::move(denial); }));
    return found ? Result<audit::Denial>(*found)
                 : fail("there is no denial {} on this node that you may read", arguments.denial);
}

policy::Explanation explanation_of(const audit::Denial &denial) {
    const std::string where =
        denial.project.empty() ? "the sandbox's policy"
                               : fmt::format("project {}, and in the sandbox's policy if it has one", denial.project);
    const std::string path =
        audit::changes_directory(denial) ? std::string(policy::parent_of(denial.path)) : denial.path;
    return {denial.project,
            denial.path,
            false,
            denial.enforced,
            denial.reason,
            denial.owner_project,
            denial.rule.empty() ? std::vector<std::string>() : std::vector{denial.rule},
            policy::remedy(denial.reason, denial.access, path, denial.rule, where)};
}

int print(const policy::Explanation &explanation, const audit::Denial *denial, bool json) {
    const auto or_null = [](const std::string &text) { return text.empty() ? Json() : Json(text); };
    if (json) {
        print_json({{"allowed", explanation.allowed},
                    {"enforced", explanation.enforced},
                    {"reason", or_null(explanation.reason)},
                    {"project", or_null(explanation.project)},
                    {"owner_project", or_null(explanation.owner_project)},
                    {"path", or_null(explanation.path)},
                    {"rules", explanation.rules},
                    {"remedy", or_null(explanation.remedy)},
                    {"denial", denial != nullptr ? Json::parse(audit::json_line(*denial)) : Json()}});
    } else {
        Rows rows = {{"verdict", explanation.allowed
                                     ? "allowed"
                                     : fmt::format("denied: {}{}", explanation.reason,
                                                   explanation.enforced ? "" : ", but let through in audit mode")}};
        if (denial != nullptr) {
            rows.push_back({"what", fmt::format("{} by {} (pid {}, user {}) at {}, count {}", denial->operation,
                                                inert(denial->exe.empty() ? denial->comm : denial->exe), denial->pid,
                                                denial->uid, audit::format_time(denial->time), denial->count)});
        }
        for (const auto &[label, text] : {std::pair{"path", explanation.path},
                                          {"project", explanation.project},
                                          {"owner", explanation.owner_project}}) {
            if (!text.empty()) {
                rows.push_back({label, inert(text)});
            }
        }
        for (const std::string &rule : explanation.rules) {
            rows.push_back({"rule", rule});
        }
        if (!explanation.remedy.empty()) {
            rows.push_back({"to allow", explanation.remedy});
        }
        print_table(rows);
    }
    return explanation.allowed || denial != nullptr ? success : failure;
}

} // namespace

int why(const Arguments &arguments) {
    if (arguments.denial != 0) {
        const auto denial = find_denial(arguments);
        return denial ? print(explanation_of(*denial), &*denial, arguments.json) : report(denial.error(), failure);
    }
    const auto explanation = answer(arguments);
    return explanation ? print(*explanation, nullptr, arguments.json) : report(explanation.error(), bad_input);
}

} // namespace bulkhead::cli
