#include "base/fd.h"
#include "base/text.h"
#include "cli/services.h"

#include <archive.h>

namespace bulkhead::cli {

Result<> read_unpacked(const std::string &file, const std::function<Result<>(std::string_view block)> &take) {
    constexpr size_t block_size = 64 << 10;
    const os::Fd fd(file == "-" ? dup(STDIN_FILENO) : open(file.c_str(), O_RDONLY | O_CLOEXEC));
    if (!fd) {
        return fail_errno("cannot read {}", quote(file));
    }
    const std::unique_ptr<archive, int (*)(archive *)> reader(archive_read_new(), archive_read_free);
    archive_read_support_filter_all(reader.get());
    archive_read_support_format_raw(reader.get());
    archive_read_support_format_empty(reader.get());
    archive_entry *entry = nullptr;
    int status = archive_read_open_fd(reader.get(), fd.get(), block_size);
    status = status >= ARCHIVE_WARN ? archive_read_next_header(reader.get(), &entry) : status;
    while (status == ARCHIVE_OK) {
        const void *block = nullptr;
        size_t size = 0;
        la_int64_t offset = 0;
        status = archive_read_data_block(reader.get(), &block, &size, &offset);
        TRY(status == ARCHIVE_OK ? take({static_cast<const char *>(block), size}) : Result<>());
    }
    const char *cause = archive_error_string(reader.get());
    return status == ARCHIVE_EOF ? Result<>()
                                 : fail("cannot read {}: {}", quote(file), cause != nullptr ? cause : "it is damaged");
}

} // namespace bulkhead::cli
