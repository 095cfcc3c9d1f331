#include "base/text.h"
#include "cli/commands.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "config/files.h"
#include "policy/format/config.h"
#include "policy/format/objects.h"

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

namespace bulkhead::cli {
namespace {

struct ExportOptions {
    Folders folders;
    std::string project, partition = "aws";
};

// IAM reads these as wildcards and variables.
std::string iam_literal(std::string_view text) {
    std::string literal;
    for (const char letter : text) {
        literal +=
            letter == '*' || letter == '?' || letter == '$' ? fmt::format("${{{}}}", letter) : std::string(1, letter);
    }
    return literal;
}

Result<Json> iam_policy(const ExportOptions &options) {
    const policy::Config config = TRY(config::load_config(options.folders.config()));
    const policy::Project &project = *TRY(policy::find_project_with_hint(config, options.project));
    if (project.object_prefixes.empty()) {
        return fail("project {0} has no object_prefixes; add one with `bulkhead project add-prefix {0} PREFIX`",
                    project.name);
    }
    const std::string arn = fmt::format("arn:{}:s3:::", options.partition);
    Json objects = Json::array();
    std::map<std::string, std::vector<std::string>> listings; // by bucket
    for (const std::string &prefix : project.object_prefixes) {
        const std::string place = iam_literal(TRY(policy::normal_prefix(prefix)).substr(policy::object_scheme.size()));
        objects.push_back(arn + place + "*");
        listings[arn + place.substr(0, place.find('/'))].push_back(place.substr(place.find('/') + 1) + "*");
    }
    Json statements = {
        {{"Effect", "Allow"},
         {"Action",
          {"s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts",
           "s3:GetObjectVersion", "s3:DeleteObjectVersion", "s3:GetObjectTagging", "s3:PutObjectTagging",
           "s3:DeleteObjectTagging", "s3:GetObjectVersionTagging", "s3:PutObjectVersionTagging",
           "s3:DeleteObjectVersionTagging", "s3:RestoreObject"}},
         {"Resource", objects}}};
    for (const auto &[bucket, prefixes] : listings) {
        Json &statement = statements.emplace_back(
            Json{{"Effect", "Allow"}, {"Action", {"s3:ListBucket", "s3:ListBucketVersions"}}, {"Resource", {bucket}}});
        if (std::ranges::count(prefixes, "*") == 0) { // a listing of the whole bucket has no prefix to match
            statement["Condition"]["StringLike"]["s3:prefix"] = prefixes;
        }
    }
    for (const std::string &prefix : std::set(project.contested_prefixes.begin(), project.contested_prefixes.end())) {
        const std::string place = iam_literal(prefix.substr(policy::object_scheme.size()));
        statements.push_back({{"Effect", "Deny"}, {"Action", {"s3:*"}}, {"Resource", {arn + place + "*"}}});
        notice(fmt::format("another project claims {} too, so the policy denies those objects", quote(prefix)));
    }
    return Json{{"Version", "2012-10-17"}, {"Statement", statements}};
}

int export_iam(const ExportOptions &options) {
    const auto document = iam_policy(options);
    if (!document) {
        return report(document.error(), bad_input);
    }
    constexpr size_t managed_limit = 6144; // IAM counts no white space
    if (const size_t size = document->dump(-1, ' ', true, Json::error_handler_t::replace).size();
        size > managed_limit) {
        notice(fmt::format("the policy has {} characters, and a managed one holds {}; use fewer prefixes, or split it",
                           size, managed_limit));
    }
    print_json(*document);
    return success;
}

} // namespace

void add_export(Command &program) {
    auto [command, options] = program.add_group("export", "Print a project's limits for another system")
                                  .add("iam", export_iam, "An AWS IAM policy for its object prefixes");
    options.folders.add_config_option(command);
    command.text("--project", options.project, "NAME", "The project")->required();
    command.text("--partition", options.partition, "NAME", "Of the ARNs, such as aws-cn or aws-us-gov [aws]");
}

} // namespace bulkhead::cli
