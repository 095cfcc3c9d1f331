#include "api/client.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/spreadsheet.h"
#include "denials/access_store.h"

#include <CLI/CLI.hpp>

namespace bulkhead::cli {
namespace {

using denials::Access;

struct AccessesOptions : ListingFlags {
    std::string access;
    bool csv = false;

    [[nodiscard]] bool asks_fleet() const { return fleet.is_known() && folders.given_state.empty(); }
};

Json uid_or_null(uint32_t uid) {
    return uid != denials::no_uid ? Json(uid) : Json();
}

std::string name_of_user(uint32_t uid) {
    return uid != denials::no_uid ? user_name(uid) : "";
}

Json object_of(const Access &record) {
    const std::string time = denials::format_time(record.time);
    Json object = {{"time", time},
                   {"day", time.substr(0, time.find('T'))},
                   {"user", or_null(name_of_user(record.uid))},
                   {"uid", uid_or_null(record.uid)},
                   {"login_user", or_null(name_of_user(record.login_uid))},
                   {"login_uid", uid_or_null(record.login_uid)}};
    for (const auto &[name, member] : denials::access_texts) {
        object[name] = or_null(record.*member);
    }
    object["pid"] = record.pid != 0 ? Json(record.pid) : Json();
    object["partial"] = record.partial;
    return object;
}

std::vector<std::string> field_names() {
    std::vector<std::string> names;
    for (const Json object = object_of({}); const auto &field : object.items()) {
        names.push_back(field.key());
    }
    return names;
}

class AccessListing {
  public:
    explicit AccessListing(const AccessesOptions &options) : options_(options), counts_(options.by) {}

    void add(const Access &record) {
        total_++;
        if (!options_.by.empty()) {
            counts_.add([object = object_of(record)](const std::string &field) { return object[field]; }, 1);
        } else if (options_.json || options_.csv) {
            print(object_of(record));
        } else {
            add_row(record);
        }
    }

    void finish() {
        const bool is_table = !options_.json && !options_.csv;
        for (const Json &object : is_table ? std::vector<Json>() : counts_.objects()) {
            print(object);
        }
        print_table(is_table && !options_.by.empty() ? counts_.table() : rows_, widths_);
        if (total_ == 0 && options_.csv) {
            std::vector<std::string> heads = options_.by.empty() ? field_names() : options_.by;
            heads.resize(heads.size() + (options_.by.empty() ? 0 : 1), "count");
            sheet_.print_heads(heads);
        }
        if (total_ == 0 && !options_.json) {
            notice("no accesses");
        }
    }

    [[nodiscard]] bool is_empty() const { return total_ == 0; }

  private:
    void print(const Json &object) { options_.csv ? sheet_.print(object) : print_json(object, -1); }

    void add_row(const Access &record) {
        if (total_ == 1) {
            rows_.push_back(
                {"TIME", "NODE", "USER", "LOGIN", "PROJECT", "JOB/POD", "COMMAND", "OPERATION", "ACCESS", "PATH"});
        }
        const auto user = [](uint32_t uid) { return uid != denials::no_uid ? user_name(uid) : "-"; };
        rows_.push_back({denials::format_local_time(record.time), cell(record.node), user(record.uid),
                         user(record.login_uid), cell(record.project),
                         cell(record.job.empty() ? record.pod : record.job), cell(record.comm), cell(record.operation),
                         cell(record.access),
                         cell(record.path) + (record.new_path.empty() ? "" : " -> " + cell(record.new_path)) +
                             (record.partial ? " (partial)" : "")});
        if (rows_.size() >= rows_per_part) {
            print_table(std::exchange(rows_, {}), widths_);
        }
    }

    const AccessesOptions &options_;
    int64_t total_ = 0;
    Counts counts_;
    Spreadsheet sheet_;
    Rows rows_;
    std::vector<size_t> widths_;
};

Result<denials::Gaps> visit_accesses(const AccessesOptions &options, const denials::AccessFilter &filter,
                                     const std::function<void(Access)> &visit) {
    if (options.asks_fleet()) {
        return TRY(options.fleet.open())->read_accesses(filter, visit);
    }
    static_cast<void>(ask(api::FlushAccessesRequest())); // the store can be read without an agent
    const std::string directory = options.folders.state();
    if (::access(directory.c_str(), X_OK) != 0) {
        return fail_errno("only root reads a node's records, and --fleet those of all; cannot open {}",
                          quote(directory));
    }
    return denials::read_accesses(denials::access_store_path(directory), filter, visit);
}

// Records name a file by its path without symlinks.
Result<denials::AccessFilter> access_filter_of(const AccessesOptions &options) {
    denials::AccessFilter filter{TRY(options.parse(field_names())), options.access};
    filter.path = filter.path.empty() ? "" : site::real_path(filter.path);
    return filter;
}

// "No accesses" must not pass for "nobody read it".
void note_gaps(const AccessesOptions &options, const denials::AccessFilter &filter, const denials::Gaps &gaps,
               bool is_empty) {
    if (gaps.lost != 0) {
        notice(fmt::format("this may be incomplete: {} accesses{} have no record; see `man bulkhead-accesses`",
                           gaps.lost, options.since.empty() ? "" : " since then"));
    }
    if (gaps.removed_until != denials::Time()) {
        notice(fmt::format("this may be incomplete: record_retention.max_size has removed records up to {}",
                           denials::format_local_time(gaps.removed_until)));
    }
    const auto offline = is_empty && !filter.path.empty() ? Offline::load(options.folders, false) : fail("");
    if (offline && nearest(offline->site.recorded, filter.path) == nullptr &&
        !any_within(offline->site.recorded, filter.path, [](const auto & /*recorded*/) { return true; })) {
        notice(
            fmt::format("no project in {} has {} under `record`", quote(options.folders.config()), quote(filter.path)));
    }
}

int show_accesses(const AccessesOptions &options) {
    const auto filter = access_filter_of(options);
    if (!filter) {
        return report(filter.error(), bad_input);
    }
    AccessListing listing(options);
    const auto gaps = visit_accesses(options, *filter, [&](const Access &record) { listing.add(record); });
    if (!gaps) {
        return report(gaps.error(), gaps.error().code == EINVAL ? bad_input : failure);
    }
    const auto has_any = [&](const denials::Filter &names) -> Result<bool> {
        bool is_stored = false;
        TRY(visit_accesses(options, {names}, [&](const Access &) { is_stored = true; }));
        return is_stored;
    };
    if (const auto known = listing.is_empty() ? check_project_names(options, "records", has_any) : Result<>(); !known) {
        return report(known.error(), bad_input);
    }
    listing.finish();
    fflush(stdout);
    note_gaps(options, *filter, *gaps, listing.is_empty());
    return success;
}

} // namespace

void add_accesses(Command &program) {
    auto [command, options] = program.add("accesses", show_accesses, "Show who used the paths that projects record");
    const ListingFlags::Added added = options.add_options(command);
    command.text("--access", options.access, "RIGHT", "Only read, write or execute")
        ->check(one_of({"read", "write", "execute"}));
    command.flag("--csv", options.csv, "Print CSV, for a spreadsheet")->excludes(added.json);
}

} // namespace bulkhead::cli
