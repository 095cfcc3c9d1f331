#include "config/commit_records.h"

#include "base/fd.h"
#include "base/text.h"

#include <sys/stat.h>

namespace bulkhead::config {

constexpr off_t max_records_size = 128 << 10;

std::string commit_records_path(const std::string &config_directory) {
    return config_directory + "/projects/.receipts";
}

void add_commit_record(const std::string &config_directory, const std::string &name, const Version &before,
                       const Version &after) {
    const std::string path = commit_records_path(config_directory);
    const std::string line = fmt::format("{}\t{}\t{}\n", before.text(), after.text(), quote(name));
    const os::Fd file(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (struct stat status{}; fstat(file.get(), &status) == 0 && status.st_size < max_records_size) {
        static_cast<void>(os::write_all(file.get(), line));
        return;
    }
    const std::string earlier = file ? os::read_file(path).value_or("") : "";
    static_cast<void>(os::replace_file(path, earlier.substr(earlier.find('\n', earlier.size() / 2) + 1) + line, 0644));
}

CommitRecords CommitRecords::read(const std::string &config_directory) {
    CommitRecords records;
    const auto file = read_version(commit_records_path(config_directory), std::nullopt);
    for (const std::string &line : split(file ? file->text : "", '\n')) {
        if (const auto fields = split(line, '\t'); fields.size() == 3 && fields[2] == "projects") {
            records.directory_steps_[fields[0]] = fields[1];
        } else if (fields.size() == 3) {
            records.files_[fields[2]].replaced.insert(fields[0]);
            records.files_[fields[2]].last = fields[1];
        }
    }
    return records;
}

bool CommitRecords::confirm(const std::string &name, const Version &before, const Version &now) const {
    const auto found = files_.find(quote(name));
    return found != files_.end() && found->second.last == now.text() &&
           (now != Version() || found->second.replaced.contains(before.text()));
}

bool CommitRecords::account_for(const Version &before, const Version &now) const {
    const std::string last = now.text();
    std::string version = before.text();
    for (size_t steps = 0; version != last && steps < directory_steps_.size() && directory_steps_.contains(version);
         steps++) {
        version = directory_steps_.at(version);
    }
    return version == last;
}

std::set<std::string> CommitRecords::files_changed_since(const CommitRecords &earlier) const {
    std::set<std::string> names;
    for (const auto &[name, history] : files_) {
        if (const auto known = earlier.files_.find(name);
            known == earlier.files_.end() || known->second.last != history.last) {
            names.insert(name);
        }
    }
    return names;
}

} // namespace bulkhead::config
