#include "config/journal.h"

#include "base/fd.h"
#include "base/text.h"
#include "config/files.h"

#include <algorithm>
#include <sys/stat.h>

namespace bulkhead::config {
namespace {

constexpr std::string_view journal_header = "bulkhead journal 1";
constexpr std::string_view journal_footer = "end";
constexpr size_t max_history = 256;

std::string percent_encoded(std::string_view name) {
    std::string text;
    for (const unsigned char byte : name) {
        text += byte <= ' ' || byte >= 0x7f || byte == '%' ? fmt::format("%{:02x}", byte)
                                                           : std::string(1, static_cast<char>(byte));
    }
    return text;
}

Result<uint64_t> parse_number(std::string_view text, int base = 10) {
    const auto number = to_integer<uint64_t>(text, base);
    return number ? Result<uint64_t>(*number) : fail("{} is not a number", quote(text));
}

// Whoever may write projects/ must not reach another file through the journal.
Result<std::string> parse_file_name(std::string_view text) {
    std::string name;
    for (size_t at = 0; at < text.size(); at += text[at] == '%' ? 3 : 1) {
        name += text[at] == '%' ? static_cast<char>(TRY(parse_number(text.substr(at + 1, 2), 16))) : text[at];
    }
    if (!name.starts_with("projects/") || parent_of(name) != "projects" || !is_project_file(name_of(name)) ||
        name.find('\0') != std::string::npos) {
        return fail("{} is not a file in projects/", quote(name));
    }
    return name;
}

Result<> parse_line(const std::string &line, Journal &journal) {
    const std::vector<std::string> words = split(line, ' ');
    const std::string kind = words.size() == 3 ? words[0] : "";
    if (kind == "transaction") {
        journal.serial = TRY(parse_number(words[1]));
        journal.command = words[2];
    } else if (kind == "write" || kind == "remove") {
        journal.files.push_back({TRY(parse_file_name(words[2])), words[1], kind == "remove"});
    } else if (kind == "changed") {
        const uint64_t serial = TRY(parse_number(words[1]));
        journal.history.emplace(serial, TRY(parse_file_name(words[2])));
    } else if (kind == "history" && words[1] == "after") {
        journal.history_start = TRY(parse_number(words[2]));
    } else {
        return fail("the line {} is not understood", quote(line));
    }
    return {};
}

Result<std::optional<Journal>> read_intent(const std::string &config_directory) {
    const auto text = TRY(read_if_present(intent_path(config_directory)));
    if (!text) {
        return std::optional<Journal>();
    }
    auto journal = Journal::parse(*text);
    if (!journal) {
        return fail("{}: {}; check the roots in each project's file, and then remove this one",
                    quote(intent_path(config_directory)), journal.error().message);
    }
    journal->is_unfinished = true;
    return std::optional(std::move(*journal));
}

} // namespace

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

std::string intent_path(const std::string &config_directory) {
    return config_directory + "/projects/.intent";
}

std::string journal_path(const std::string &config_directory) {
    return config_directory + "/projects/.journal";
}

std::string staged_path(const std::string &config_directory, uint64_t serial, size_t index) {
    return fmt::format("{}/projects/.staged-{}-{}", config_directory, serial, index);
}

std::string checksum_of(const std::optional<std::string_view> &text) {
    uint64_t sum = 0xcbf29ce484222325; // FNV-1a
    for (const unsigned char byte : text.value_or("")) {
        sum = (sum ^ byte) * 0x100000001b3;
    }
    return text ? fmt::format("{:016x}", sum) : "-";
}

Result<std::optional<std::string>> read_if_present(const std::string &path) {
    auto file = read_version(path, std::nullopt);
    if (file) {
        return std::optional(std::move(file->text));
    }
    const int code = file.error().code;
    if (code == ESTALE) { // another NFS client replaced it after it was opened
        file = read_version(path, std::nullopt);
    }
    if (!file && file.error().code != ENOENT && code != ENOTDIR) {
        return Failure(file.error());
    }
    return file ? std::optional(std::move(file->text)) : std::nullopt;
}

Result<Journal> Journal::read(const std::string &config_directory) {
    TRY(version_of(config_directory + "/projects")); // makes an NFS client forget the names that were missing
    if (auto intent = TRY(read_intent(config_directory))) {
        return std::move(*intent);
    }
    // A finished journal only orders readers and writers, so a damaged one counts as none.
    return parse(TRY(read_if_present(journal_path(config_directory))).value_or("")).value_or(Journal());
}

Result<Journal> Journal::parse(std::string_view text) {
    const std::vector<std::string> lines = split(text, '\n');
    if (lines.size() < 2 || lines.front() != journal_header || lines.back() != journal_footer) {
        return fail("it is damaged, or a later release wrote it");
    }
    Journal journal;
    for (size_t index = 1; index + 1 < lines.size(); index++) {
        TRY(parse_line(lines[index], journal));
    }
    return journal;
}

std::string Journal::text() const {
    std::string text = fmt::format("{}\ntransaction {} {}\n", journal_header, serial, command);
    for (const File &file : files) {
        text +=
            fmt::format("{} {} {}\n", file.is_removed ? "remove" : "write", file.replaces, percent_encoded(file.name));
    }
    text += fmt::format("history after {}\n", history_start);
    for (const auto &[earlier, name] : history) {
        text += fmt::format("changed {} {}\n", earlier, percent_encoded(name));
    }
    return fmt::format("{}{}\n", text, journal_footer);
}

Journal Journal::next() const {
    Journal next{.serial = serial + 1, .command = checksum_of({}), .history = history, .history_start = history_start};
    for (const File &file : files) {
        next.history.emplace(serial, file.name);
    }
    while (next.history.size() > max_history) {
        next.history_start = next.history.extract(next.history.begin()).value().first;
    }
    return next;
}

std::optional<std::set<std::string>> Journal::changed_since(uint64_t earlier) const {
    if (earlier < history_start || earlier > serial) {
        return std::nullopt;
    }
    std::set<std::string> names;
    for (auto each = history.lower_bound({earlier + 1, ""}); each != history.end(); ++each) {
        names.insert(each->second);
    }
    if (earlier < serial) {
        std::ranges::transform(files, std::inserter(names, names.end()), &File::name);
    }
    return names;
}

Result<std::optional<std::string>> Journal::read_staged(const std::string &config_directory, size_t index) const {
    const File &file = files.at(index);
    const std::string path = config_directory + "/" + file.name;
    const std::string staged = staged_path(config_directory, serial, index);
    auto text = TRY(read_if_present(staged));
    if (!text) {
        return text;
    }
    // The writer may have put it in place since.
    const auto current = TRY(read_if_present(path));
    if (current == (file.is_removed ? std::nullopt : text) || checksum_of(current) == file.replaces) {
        return text;
    }
    if (file.is_removed) {
        return fail("{} was edited after a command that deletes it was interrupted; remove it, or remove {} to keep it",
                    quote(path), quote(staged));
    }
    return fail("{} was edited after a command that changes it was interrupted; merge {} into it, and remove that",
                quote(path), quote(staged));
}

Result<size_t> digest_of_intent(const std::string &config_directory) {
    const auto intent = TRY(read_intent(config_directory));
    if (!intent) {
        return 0;
    }
    std::string versions = std::to_string(intent->serial);
    for (size_t index = 0; index < intent->files.size(); index++) {
        versions += " " + TRY(version_of(staged_path(config_directory, intent->serial, index))).text();
    }
    return std::hash<std::string>()(versions) | 1;
}

} // namespace bulkhead::config
