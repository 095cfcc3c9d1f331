#include "gateway/trees.h"

#include "base/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>
#include <nlohmann/json.hpp>

#include <clocale>

namespace bulkhead::gateway {
namespace {

// Loaded only here: with the libraries that it needs, it would slow every start of `run`.
void *libarchive = nullptr;
#define ARCHIVE(name) reinterpret_cast<decltype(&(name))>(dlsym(libarchive, #name))

Result<std::vector<std::string>> visible_names(const Access &access, const Opened &directory) {
    std::vector<std::string> names = TRY(os::names_in(directory.fd.get()));
    std::erase_if(names, [&](const std::string &name) { return !access.may_see(child_of(directory.place, name)); });
    return names;
}

const char *type_of(mode_t mode) {
    if (S_ISREG(mode) || S_ISDIR(mode)) {
        return S_ISREG(mode) ? "file" : "directory";
    }
    return S_ISLNK(mode) ? "symlink" : "other";
}

// Ends an object whose other fields are written. A directory that is too deep or unreadable has no `entries`.
bool write_entries(Connection &connection, const Access &access, const Opened &directory, const std::string &path,
                   int depth) {
    const auto names = visible_names(access, directory);
    bool is_wanted = names && connection.write(R"(,"entries":[)");
    const char *separator = "";
    for (size_t index = 0; is_wanted && index < names->size(); index++) {
        const std::string &name = (*names)[index];
        struct stat status{};
        if (fstatat(directory.fd.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
            continue;
        }
        std::string text = json_text({{"name", name},
                                      {"path", child_of(path, name)},
                                      {"type", type_of(status.st_mode)},
                                      {"size", status.st_size},
                                      {"modified", status.st_mtim.tv_sec}});
        text.pop_back();
        connection.write(std::exchange(separator, ",") + text);
        const auto child = S_ISDIR(status.st_mode) && depth > 1 ? access.open_child(directory, name) : refuse(0, "");
        is_wanted =
            child ? write_entries(connection, access, *child, child_of(path, name), depth - 1) : connection.write("}");
    }
    return connection.write(names ? "]}" : "}");
}

struct Zip {
    const Access &access;
    std::unique_ptr<archive, int (*)(archive *)> writer = {ARCHIVE(archive_write_new)(), ARCHIVE(archive_write_free)};
    std::vector<char> block = std::vector<char>(64 << 10);

    bool add_contents(const Opened &file) {
        for (uint64_t left = file.status.stx_size; left > 0;) {
            const ssize_t size = read(file.fd.get(), block.data(), std::min<uint64_t>(left, block.size()));
            if (size <= 0 || ARCHIVE(archive_write_data)(writer.get(), block.data(), size) < 0) {
                return false;
            }
            left -= size;
        }
        return true;
    }

    bool add(const Opened &opened, std::string name, int depth) {
        std::ranges::replace(name, '\\', '_'); // some programs would take it for a slash, and `..\x` for a way out
        const std::unique_ptr<archive_entry, void (*)(archive_entry *)> entry(ARCHIVE(archive_entry_new)(),
                                                                              ARCHIVE(archive_entry_free));
        ARCHIVE(archive_entry_set_pathname)(entry.get(), name.c_str());
        ARCHIVE(archive_entry_set_mode)(entry.get(), opened.status.stx_mode & (S_IFMT | 0777));
        ARCHIVE(archive_entry_set_size)(
            entry.get(), S_ISREG(opened.status.stx_mode) ? static_cast<int64_t>(opened.status.stx_size) : 0);
        ARCHIVE(archive_entry_set_mtime)(entry.get(), opened.status.stx_mtime.tv_sec, 0);
        if (depth > max_tree_depth || ARCHIVE(archive_write_header)(writer.get(), entry.get()) < ARCHIVE_WARN) {
            return false;
        }
        if (S_ISREG(opened.status.stx_mode)) {
            return add_contents(opened);
        }
        const auto names = visible_names(access, opened);
        return names && std::ranges::all_of(*names, [&](const std::string &child) {
                   const auto next = access.open_child(opened, child);
                   return next ? add(*next, name + "/" + (is_utf8(child) ? child : inert(child)), depth + 1)
                               : next.error().status != 500;
               });
    }
};

} // namespace

Result<> load_libarchive() {
    libarchive = dlopen("libarchive.so.13", RTLD_NOW);
    return libarchive != nullptr ? Result<>() : fail("cannot load libarchive: {}", dlerror());
}

void send_tree(Connection &connection, const Access &access, const Opened &directory, const std::string &path,
               int depth) {
    connection.start(200, {{"Content-Type", "application/json"}}, std::nullopt);
    if (connection.write(R"({"path":)" + json_text(path))) {
        write_entries(connection, access, directory, path, depth);
    }
    connection.finish();
}

void send_archive(Connection &connection, const Access &access, const Opened &top) {
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr); // libarchive marks names by the thread's
    uselocale(utf8);
    if (!connection.start(
            200, {{"Content-Type", "application/zip"}, {"Content-Disposition", "attachment; filename=archive.zip"}},
            std::nullopt)) {
        return;
    }
    const auto write = [](archive * /*writer*/, void *to, const void *bytes, size_t size) -> la_ssize_t {
        return static_cast<Connection *>(to)->write({static_cast<const char *>(bytes), size})
                   ? static_cast<la_ssize_t>(size)
                   : -1;
    };
    Zip zip{access};
    archive *writer = zip.writer.get();
    ARCHIVE(archive_write_set_format_zip)(writer);
    ARCHIVE(archive_write_set_options)(writer, "compression-level=1");
    ARCHIVE(archive_write_set_bytes_per_block)(writer, 0);
    ARCHIVE(archive_write_open)(writer, &connection, nullptr, write, nullptr);
    const std::string name = top.place.substr(top.place.rfind('/') + 1);
    if (!zip.add(top, is_utf8(name) ? name : inert(name), 0) || ARCHIVE(archive_write_close)(writer) != ARCHIVE_OK) {
        connection.abort();
    }
    connection.finish();
}

} // namespace bulkhead::gateway
