#include "policy/format/settings.h"

#include "base/text.h"
#include "policy/decision/glob.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

Result<std::string> parse_address(const Field &field) {
    std::string address = TRY(field.text());
    const size_t colon = address.rfind(':');
    if (colon == std::string::npos || !to_integer<uint16_t>(address.substr(colon + 1))) {
        return field.error(fmt::format("{} is not like 127.0.0.1:9464", quote(address)));
    }
    return colon == 0 ? "0.0.0.0" + address : address;
}

template <typename T> Result<> parse_amount(const Field &field, Result<T> (*parse)(std::string_view), T &amount) {
    const Result<T> parsed = field.is_written() ? parse(TRY(field.text())) : amount;
    if (!parsed) {
        return field.error(parsed.error().message);
    }
    amount = *parsed;
    return {};
}

Result<uint64_t> parse_count(std::string_view text) {
    const auto count = to_integer<uint64_t>(text);
    return count ? Result<uint64_t>(*count) : fail("{} is not a whole number, like 1000", quote(text));
}

Result<uint64_t> parse_percent(std::string_view text) {
    const auto share = parse_count(trimmed(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0))));
    return share && *share >= 1 && *share <= 100 ? share : fail("{} is not a share from 1% to 100%", quote(text));
}

// Like ~snapshot, or .snapshots/*/snapshot where more than one name follows.
Result<> add_snapshot_name(const Field &item, SnapshotNames &names) {
    constexpr size_t max_components = 8;
    const std::string text = TRY(item.text());
    const std::vector<std::string> parts = split(text, '/');
    if (text.starts_with('/') || parts.size() > max_components || parts[0].size() >= BH_CHUNK ||
        parts[0].find('*') != std::string::npos || parts[0].find_first_not_of('.') == std::string::npos) {
        return item.error(fmt::format(
            "{} is not like ~snapshot or .snapshots/*/snapshot: a directory's name of under {} bytes, and then the "
            "names that lead on to the live path's",
            quote(text), int{BH_CHUNK}));
    }
    names[parts[0]] = std::max<size_t>(parts.size(), 2);
    return {};
}

Result<> parse_retention(const Field &section, Retention &retention) {
    TRY(section.has_only({"max_age", "max_size"}));
    TRY(parse_amount(section["max_age"], parse_duration, retention.max_age));
    return parse_amount(section["max_size"], parse_size, retention.max_size);
}

Result<Quotas> parse_quotas(const Field &section) {
    TRY(section.has_only({"sandboxes", "components", "records", "filesystems", "time", "connections"}));
    Quotas quotas;
    TRY(parse_amount(section["sandboxes"], parse_count, quotas.sandboxes));
    TRY(parse_amount(section["components"], parse_count, quotas.components));
    TRY(parse_amount(section["records"], parse_size, quotas.records));
    TRY(parse_amount(section["filesystems"], parse_count, quotas.filesystems));
    TRY(parse_amount(section["time"], parse_percent, quotas.time));
    TRY(parse_amount(section["connections"], parse_count, quotas.connections));
    return quotas;
}

} // namespace

const std::vector<std::string> &unmatched_choices() {
    static const std::vector<std::string> choices = {"guarded", "refused", "left_alone"};
    return choices;
}

Result<Settings> parse_settings(const Document &document) {
    const Variables none;
    const Field root(document, none);
    TRY(root.has_only({"version", "metrics_address", "conceal", "partitioned", "guard", "exempt", "unmatched_jobs",
                       "retention", "record_retention", "quotas", "snapshots", "backends", "logins",
                       "submit_hosts_without_agent"}));
    TRY(check_version(root));

    Settings settings;
    if (root["metrics_address"].is_written()) {
        settings.metrics_address = TRY(parse_address(root["metrics_address"]));
    }
    settings.conceal = TRY(root["conceal"].flag(true));
    for (const Field &item : TRY(root["partitioned"].items())) {
        settings.partitioned.push_back(TRY(item.path()));
        if (settings.partitioned.back() == "/") {
            return item.error("/ cannot be partitioned");
        }
    }
    for (const Field &item : TRY(root["snapshots"].items())) {
        TRY(add_snapshot_name(item, settings.snapshots));
    }
    settings.guard = TRY(parse_cgroup_patterns(root["guard"]));
    settings.exempt = TRY(parse_selectors(root["exempt"]));
    if (const auto &choices = unmatched_choices(); root["unmatched_jobs"].is_written()) {
        const std::string choice = TRY(root["unmatched_jobs"].choice(choices));
        settings.unmatched_jobs = static_cast<Unmatched>(std::ranges::find(choices, choice) - choices.begin());
    }
    settings.guards_logins =
        root["logins"].is_written() && TRY(root["logins"].choice({"guarded", "left_alone"})) == "guarded";
    for (const Field &item : TRY(root["submit_hosts_without_agent"].items())) {
        const std::string &glob = settings.submit_hosts_without_agent.emplace_back(trimmed(TRY(item.text())));
        if (const auto compiled = compile_glob(glob); !compiled || glob.find_first_of(", ") != std::string::npos) {
            return item.error(compiled ? "expected one host's name, with *, ? and [...] if you like"
                                       : compiled.error().message);
        }
    }
    TRY(parse_retention(root["retention"], settings.retention));
    TRY(parse_retention(root["record_retention"], settings.record_retention));
    settings.quotas = TRY(parse_quotas(root["quotas"]));
    TRY(root["backends"].has_only({"users"}));
    settings.backend_users = TRY(root["backends"]["users"].texts());
    return settings;
}

} // namespace bulkhead::policy
