#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/checkout/checkout.h"
#include "sandbox/developer/state.h"
#include "sandbox/spec/home.h"
#include "site/resolve.h"

#include <nlohmann/json.hpp>

#include <CLI/CLI.hpp>

namespace bulkhead::cli {
namespace {

struct CacheOptions {
    std::string checkout;
    bool all = false, gone = false, json = false;
};

Result<std::string> home_of_caches() {
    const std::string home = sandbox::own_home();
    return home.empty() ? fail("HOME is not set, and the caches lie in it") : Result<std::string>(home);
}

int list_caches(const CacheOptions &options) {
    const auto home = home_of_caches();
    if (!home) {
        return report(home.error(), failure);
    }
    Json list = Json::array();
    Rows rows = {{"CHECKOUT", "SIZE", "FOLDER"}};
    for (const sandbox::CheckoutState &state : sandbox::all_states(*home)) {
        const uint64_t size = state.size();
        list.push_back(
            {{"checkout", state.checkout}, {"gone", state.is_gone()}, {"size", size}, {"folder", state.folder}});
        rows.push_back({cell(state.checkout) + (state.is_gone() ? " (gone)" : ""),
                        fmt::format("{:.1f} MiB", static_cast<double>(size) / (1 << 20)), quote(state.folder)});
    }
    options.json ? print_json(list) : print_table(rows);
    return success;
}

Result<> remove_chosen(const CacheOptions &options) {
    const std::string home = TRY(home_of_caches());
    const std::string named = site::real_path(options.checkout.empty() ? "." : options.checkout);
    std::vector<sandbox::CheckoutState> states = sandbox::all_states(home);
    const bool is_known = std::ranges::count(states, named, &sandbox::CheckoutState::checkout) != 0;
    const std::string top =
        is_known || access(named.c_str(), F_OK) != 0 ? named : sandbox::top_of_checkout(named, home, geteuid());
    std::erase_if(states, [&](const sandbox::CheckoutState &state) {
        return !options.all && (options.gone ? !state.is_gone() : top.empty() || state.checkout != top);
    });
    if (states.empty() && !options.all && !options.gone) {
        return fail("{} has no cache; `bulkhead cache list` shows those that do", quote(named));
    }
    for (const sandbox::CheckoutState &state : states) {
        TRY(state.remove());
        fmt::print("removed the cache of {}\n", cell(state.checkout));
    }
    return {};
}

int remove_caches(const CacheOptions &options) {
    return status_of(remove_chosen(options));
}

} // namespace

void add_cache(Command &program) {
    Command group = program.add_group("cache", "List and remove what sandboxes keep for each checkout");
    auto [list, list_options] = group.add("list", list_caches, "List the checkouts that have a cache");
    list.json(list_options.json);
    auto [remove, options] =
        group.add("remove", remove_caches, "Remove a checkout's cache, with its coding agents' state and logins");
    Option named =
        remove.text("checkout", options.checkout, "DIR", "The checkout [the one around the working directory]");
    Option all = remove.flag("--all", options.all, "Those of all checkouts")->excludes(named);
    remove.flag("--gone", options.gone, "Those of the checkouts that are gone")->excludes(named)->excludes(all);
}

} // namespace bulkhead::cli
