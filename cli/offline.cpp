#include "cli/offline.h"
#include "config/files.h"
#include "policy/format/config.h"

namespace bulkhead::cli {

Result<Offline> Offline::load(const Folders &folders, bool may_be_missing) {
    const bool is_left_out =
        may_be_missing && folders.given_config.empty() && !std::filesystem::exists(folders.config());
    policy::Config config = is_left_out ? policy::Config() : TRY(config::load_config(folders.config()));
    site::Site site = TRY(site::resolve_site(config));
    return Offline{std::move(config), std::move(site), policy::Mounts(TRY(os::read_mounts())),
                   folders.agent_paths().files()};
}

Result<policy::Explanation> Offline::explain(const std::string &project, policy::Confinement confinement,
                                             const policy::Inquiry &inquiry) const {
    const auto terms =
        project.empty() ? policy::ProjectTerms() : site.terms_of(*TRY(policy::find_project_with_hint(config, project)));
    return policy::explain(node(), policy::make_subject(terms, std::move(confinement), mounts), inquiry);
}

} // namespace bulkhead::cli
