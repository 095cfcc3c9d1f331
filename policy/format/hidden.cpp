#include "policy/format/hidden.h"

#include "base/text.h"
#include "policy/format/project.h"

namespace bulkhead::policy {

bool lists_hidden_roots(const Document &document) {
    return !is_project(document) && Field(document, unexpanded_variables())["hidden"].is_written();
}

Result<Entries> parse_hidden_roots(const Document &document) {
    const Variables none;
    const Field root(document, none);
    TRY(root.has_only({"version", "hidden"}));
    TRY(check_version(root));
    Entries roots;
    for (const Field &item : TRY(root["hidden"].items())) {
        roots.push_back({Kind::read_write, TRY(item.path()), item.origin()});
        if (roots.back().path == "/") {
            return item.error("/ cannot be hidden");
        }
    }
    return roots;
}

std::string hidden_roots_text(const std::vector<std::string> &paths) {
    std::string text =
        "# These are hidden from all workloads until a project takes them. The `project` commands rewrite "
        "this file.\nversion: 1\nhidden:\n";
    for (const std::string &path : paths) {
        text += fmt::format("  - {}\n", yaml_scalar(path));
    }
    return text;
}

std::string usual_hidden_file_of(std::string_view project) {
    return fmt::format("projects/{}.hidden.yaml", project);
}

} // namespace bulkhead::policy
