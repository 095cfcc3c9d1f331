#include "agent/metrics/endpoint.h"

#include "agent/kernel/monitoring.h"
#include "base/text.h"
#include "denials/denial.h"
#include "http/metrics.h"
#include "policy/decision/inquiry.h"

#include <algorithm>

namespace bulkhead::metrics {
namespace {

void add_by_project(http::Metrics &page, const Sources &sources, const kernel::Counts &counts, bool are_audited) {
    // Guarded cgroups and those that two projects match both have no name, and a series may appear only once.
    Series series = sources.health.relayed(!are_audited);
    for (const auto &[key, count] : counts.denials) {
        if ((key.audited != 0) == are_audited) {
            series[{sources.registry.project(key.project), std::string(policy::reason_name(key.reason)),
                    std::string(denials::operation_name(key.operation))}] += count;
        }
    }
    for (const auto &[labels, count] : series) {
        page.add(count, {{"project", labels[0]}, {"reason", labels[1]}, {"operation", labels[2]}});
    }
}

void add_denials(http::Metrics &page, const Sources &sources, const kernel::Counts &counts) {
    // Each route is there from the start, so that its first denial is an increase.
    page.counter("cross_project_access_denied_total", "Refused accesses to another project's files.");
    for (unsigned operation = 0; operation <= BH_OP_CONNECT; operation++) {
        page.add(counts.cross_project.at(operation),
                 {{"route", std::string(denials::operation_name(operation))}, {"reason", "cross_project"}});
    }
    add_by_project(page.counter("bulkhead_denials_total", "Refused accesses."), sources, counts, false);
    add_by_project(page.counter("bulkhead_audited_total", "Accesses that only audit or ownership mode let through."),
                   sources, counts, true);
    page.counter("bulkhead_lost_total", "What a stage had no room for.");
    page.add(counts.losses[BH_LOST_EVENT], {{"stage", "ring_buffer"}});
    page.add(counts.losses[BH_LOST_TO_QUOTA], {{"stage", "ring_share"}});
    page.add(counts.losses[BH_LOST_COUNTER], {{"stage", "counters"}});
    page.add(counts.losses[BH_LOST_BINDING], {{"stage", "bindings"}});
    page.add(sources.health.unlogged, {{"stage", "log"}});
    page.add(sources.health.unstored, {{"stage", "store"}});
    page.add(sources.health.evicted, {{"stage", "retention"}});
}

void add_accesses(http::Metrics &page, const Health &health, const bh_access_losses &losses) {
    page.counter("bulkhead_accesses_total", "Records of allowed accesses that were stored.");
    for (const auto &[owner, count] : health.recorded()) {
        page.add(count, {{"owner_project", owner}});
    }
    page.counter("bulkhead_accesses_lost_total", "Accesses to recorded paths that have no record.");
    page.add(losses.no_room, {{"stage", "ring_buffer"}});
    page.add(losses.no_location, {{"stage", "unknown_location"}});
    page.add(health.damaged_access_stores, {{"stage", "damage"}});
    page.add(health.evicted_accesses, {{"stage", "retention"}});
    page.gauge("bulkhead_access_store_up", "Whether the store of accesses took its last write.")
        .add(health.is_access_store_up ? 1 : 0);
    page.gauge("bulkhead_access_store_bytes", "The size of the stored accesses.").add(health.access_store_bytes.load());
    page.gauge("bulkhead_access_store_capacity_bytes", "The size past which accesses are removed before their age.")
        .add(health.access_store_capacity.load());
}

void add_state(http::Metrics &page, const Sources &sources) {
    const Health &health = sources.health;
    page.gauge("bulkhead_build_info", "The agent's version.").add(1, {{"version", BULKHEAD_VERSION}});
    page.gauge("bulkhead_enforcing", "Whether every rule is enforced.").add(health.is_enforcing() ? 1 : 0);
    page.gauge("bulkhead_hooks_attached", "Attached BPF programs.").add(health.hooks);
    // The programs are still being attached before that.
    const kernel::MissedRuns missed = health.is_attached ? sources.programs.missed_runs() : kernel::MissedRuns();
    page.counter("bulkhead_missed_runs_total", "Runs of a BPF program that the kernel has skipped.");
    page.add(missed.enforcing, {{"programs", "enforcing"}});
    page.add(missed.recording, {{"programs", "recording"}});
    page.gauge("bulkhead_projects", "Projects in force.").add(health.projects);
    page.gauge("bulkhead_bindings", "Cgroups that are tied to a project or a sandbox.")
        .add(std::ranges::count_if(sources.bindings.all(),
                                   [](const auto &each) { return maps::is_bound(each.second); }));
    page.gauge("bulkhead_config_last_reload_successful", "Whether the config folder is what is in force.")
        .add(health.is_config_current ? 1 : 0);
    page.gauge("bulkhead_store_up", "Whether the denial store took its last write.").add(health.is_store_up ? 1 : 0);
    page.gauge("bulkhead_store_bytes", "The size of the stored denials.").add(health.store_bytes.load());
    page.gauge("bulkhead_store_capacity_bytes", "The size past which denials are removed before their age.")
        .add(health.store_capacity.load());

    page.gauge("bulkhead_storage_stalled", "Whether a call of the agent hangs on this mount.");
    for (const std::string &place : health.stalled()) {
        page.add(1, {{"mount", quote(place)}});
    }
    page.gauge("bulkhead_fast_path", "Whether this kernel allows a fast path.");
    for (const auto &[name, is_on] : sources.programs.features().fast_paths) {
        page.add(is_on ? 1 : 0, {{"name", name}});
    }
    page.counter("bulkhead_reloads_total", "Readings of the config folder.");
    page.add(health.reloads, {{"result", "success"}});
    page.add(health.failed_reloads, {{"result", "failure"}});

    const auto maps = kernel::map_use(sources.programs, health.projects, health.edges);
    page.gauge("bulkhead_map_entries", "Entries in a BPF map.");
    for (const kernel::MapUse &map : maps) {
        page.add(map.entries, {{"map", map.name}});
    }
    page.gauge("bulkhead_map_capacity", "Entries that a BPF map can hold.");
    for (const kernel::MapUse &map : maps) {
        page.add(map.capacity, {{"map", map.name}});
    }
}

http::Page page_at(const Sources &sources, std::string_view path) {
    if (path == "/metrics") {
        http::Metrics page;
        const kernel::Counts counts = kernel::read_counts(sources.programs);
        add_denials(page, sources, counts);
        add_accesses(page, sources.health, counts.access_losses);
        add_state(page, sources);
        return {200, page.text()};
    }
    if (path == "/livez") {
        return sources.health.is_alive() ? http::Page{200, "alive\n"} : http::Page{503, "starting, or stuck\n"};
    }
    if (path != "/healthz" && path != "/readyz") {
        return {404, "see /metrics, /livez, /healthz and /readyz\n"};
    }
    return sources.health.is_enforcing() ? http::Page{200, "enforcing\n"}
                                         : http::Page{503, "not enforcing; see `bulkhead status`\n"};
}

} // namespace

Result<Endpoint> Endpoint::listen(const std::string &address, const Sources &sources) {
    auto listener = http::Listener::open(address);
    if (!listener) {
        return fail("cannot serve metrics on {}; free the port, or change metrics_address in agent.yaml",
                    quote(address));
    }
    Endpoint endpoint;
    endpoint.address_ = listener->address;
    endpoint.server_ = TRY(http::serve_metrics(std::move(*listener), std::bind_front(page_at, sources)));
    return endpoint;
}

} // namespace bulkhead::metrics
