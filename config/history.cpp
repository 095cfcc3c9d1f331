#include "config/history.h"

#include "base/fd.h"
#include "base/mounts.h"
#include "base/text.h"
#include "base/users.h"
#include "config/journal.h"
#include "site/resolve.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>

namespace bulkhead::config {
namespace {

constexpr size_t most_files_checked = 100'000;

std::string record_path(const std::string &directory, uint64_t serial) {
    return fmt::format("{}/projects/.history-{}", directory, serial);
}

// JSON's strings hold only UTF-8.
nlohmann::json stored_form(const std::string &text) {
    return is_utf8(text) ? nlohmann::json(text) : nlohmann::json(std::vector<uint8_t>(text.begin(), text.end()));
}

std::string from_stored_form(const nlohmann::json &value) {
    if (value.is_string()) {
        return value;
    }
    const std::vector<uint8_t> bytes = value;
    return {bytes.begin(), bytes.end()};
}

std::optional<std::string_view> text_named(const ConfigFiles &files, const std::string &name) {
    const auto found = files.texts.find(name);
    return found != files.texts.end() ? std::optional<std::string_view>(found->second) : std::nullopt;
}

// Only the lines from the first change to the last are kept, since a file may list a million roots.
nlohmann::json difference_of(const std::string &name, std::optional<std::string_view> before,
                             std::optional<std::string_view> after) {
    std::string_view was = before.value_or("");
    std::string_view now = after.value_or("");
    const size_t start = was.substr(0, std::ranges::mismatch(was, now).in1 - was.begin()).rfind('\n') + 1;
    was.remove_prefix(start);
    now.remove_prefix(start);
    size_t tail = std::mismatch(was.rbegin(), was.rend(), now.rbegin(), now.rend()).first - was.rbegin();
    tail -= std::min(was.substr(was.size() - tail).find('\n'), tail);
    return {{"name", stored_form(name)},     {"checksum", checksum_of(after)},
            {"existed", before.has_value()}, {"offset", start},
            {"size", now.size() - tail},     {"old", stored_form(std::string(was.substr(0, was.size() - tail)))}};
}

std::string name_of_user(const std::string &id) {
    const std::string name = os::find_user(id).value_or(os::User()).name;
    return name.empty() ? id : name;
}

// Under sudo, the one who logged in is of more interest than root.
std::string acting_user() {
    const std::string own = std::to_string(geteuid());
    const std::string login = os::read_file("/proc/self/loginuid").value_or("");
    return to_integer<int32_t>(login) && login != own ? fmt::format("{} as {}", name_of_user(login), name_of_user(own))
                                                      : name_of_user(own);
}

Result<Record> read_record(const std::string &directory, uint64_t serial) {
    const std::string path = record_path(directory, serial);
    const auto text = os::read_file(path);
    if (!text && text.error().code != EACCES) {
        return Failure(text.error());
    }
    try {
        const auto stored = nlohmann::json::parse(text.value_or(""));
        Record record{serial,
                      stored.at("time"),
                      from_stored_form(stored.at("user")),
                      from_stored_form(stored.at("command")),
                      stored.at("undoes"),
                      stored.at("can_undo")};
        for (const auto &file : stored.at("files")) {
            record.files.push_back({from_stored_form(file.at("name")), file.at("checksum"), file.at("existed"),
                                    file.at("offset"), file.at("size"), from_stored_form(file.at("old"))});
        }
        return record;
    } catch (const nlohmann::json::exception &) {
        return Record{
            .serial = serial, .command = fmt::format("unknown: {} cannot be read", quote(path)), .can_undo = false};
    }
}

} // namespace

Result<> add_record(const Record &record, const ConfigFiles &before, const ConfigFiles &after) {
    nlohmann::json files = nlohmann::json::array();
    mode_t mode = 0644; // it holds the files' old texts, so it is no more readable than they are
    for (const auto &[name, text] : before.texts) {
        if (text_named(after, name) != text) {
            files.push_back(difference_of(name, text, text_named(after, name)));
            mode &= status_of(real_path(before.path_of(name)))
                        .map([](const auto &status) { return status.st_mode; })
                        .value_or(0600);
        }
    }
    for (const auto &[name, text] : after.texts) {
        if (!before.texts.contains(name)) {
            files.push_back(difference_of(name, std::nullopt, text));
        }
    }
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    const nlohmann::json stored = {{"version", 1},
                                   {"time", now.tv_sec * 1'000'000'000 + now.tv_nsec},
                                   {"user", stored_form(acting_user())},
                                   {"command", stored_form(record.command)},
                                   {"undoes", record.undoes},
                                   {"can_undo", record.can_undo},
                                   {"files", std::move(files)}};
    // One with this serial was never committed. A change that the agent refused takes two serials.
    for (const uint64_t age : {uint64_t{0}, kept_records, kept_records + 1}) {
        remove_record(before.directory, record.serial - std::min(record.serial, age));
    }
    const std::string path = record_path(before.directory, record.serial);
    const os::Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file || fchmod(file.get(), mode) != 0 || !os::write_all(file.get(), stored.dump() + '\n') ||
        fsync(file.get()) != 0) {
        return fail_errno("cannot write {}", quote(path));
    }
    return {};
}

void remove_record(const std::string &directory, uint64_t serial) {
    unlink(record_path(directory, serial).c_str());
}

Result<std::vector<Record>> read_history(const std::string &directory) {
    const uint64_t last = TRY(Journal::read(directory)).serial;
    std::vector<Record> history;
    for (uint64_t serial = last - std::min(last, kept_records) + 1; serial <= last; serial++) {
        auto record = read_record(directory, serial);
        if (record || record.error().code != ENOENT) {
            history.push_back(TRY(std::move(record)));
        }
    }
    return history;
}

Result<Record> last_change(const std::vector<Record> &history) {
    std::set<uint64_t> undone;
    std::ranges::transform(history, std::inserter(undone, undone.end()), &Record::undoes);
    const auto last = std::find_if(history.rbegin(), history.rend(), [&](const Record &record) {
        return record.undoes == 0 && !undone.contains(record.serial);
    });
    return last != history.rend() ? Result<Record>(*last) : fail("there is no change to undo");
}

Result<> take_back(const Record &record, ConfigFiles &files) {
    if (!record.can_undo) {
        return fail("the last change cannot be undone, since it moved files too, or its record cannot be read: {}",
                    quote(record.command));
    }
    for (const Record::File &file : record.files) {
        const auto text = text_named(files, file.name);
        // Another user may have written the record.
        if (!file.name.starts_with("projects/") || file.name.find('/', strlen("projects/")) != std::string::npos ||
            !is_project_file(name_of("/" + file.name))) {
            return fail("{} is damaged", quote(record_path(files.directory, record.serial)));
        }
        if (checksum_of(text) != file.checksum) {
            return fail("{} has been edited since the last change, so that cannot be undone: {}",
                        quote(files.path_of(file.name)), quote(record.command));
        }
        if (file.existed) {
            std::string &restored = files.texts[file.name];
            restored.replace(std::min(file.offset, restored.size()), file.size, file.old);
        } else {
            files.texts.erase(file.name);
        }
    }
    return {};
}

bool is_untouched_since(const std::string &path, int64_t time) {
    constexpr int64_t clock_tick = 10'000'000;      // by which the time of a file may lag
    constexpr int64_t clock_skew = 300'000'000'000; // by which a server's clock may; Kerberos and munge allow as much
    const bool is_on_server =
        os::is_remote(os::mount_at(os::read_mounts().value_or(std::vector<os::Mount>()), site::real_path(path)));
    const auto is_old = [&](const std::string &file) {
        const auto version = version_of(file);
        return version && version->changed < time - (is_on_server ? clock_skew : clock_tick);
    };
    size_t count = 0;
    std::error_code error;
    for (auto walk = std::filesystem::recursive_directory_iterator(path, error); !error && walk != end(walk);
         walk.increment(error)) {
        if (count++ == most_files_checked || (!walk->is_symlink(error) && !is_old(walk->path()))) {
            return false;
        }
    }
    return (!error || (count == 0 && (error.value() == ENOENT || error.value() == ENOTDIR))) && is_old(path);
}

} // namespace bulkhead::config
