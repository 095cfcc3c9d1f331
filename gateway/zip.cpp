#include "gateway/zip.h"

#include <archive.h>
#include <archive_entry.h>

namespace bulkhead::gateway {

// If one of these calls fails, so does the first add().
Zip::Zip() : archive_(archive_write_new(), archive_write_free) {
    const auto append = [](archive * /*zip*/, void *output, const void *bytes, size_t size) {
        static_cast<std::string *>(output)->append(static_cast<const char *>(bytes), size);
        return static_cast<la_ssize_t>(size);
    };
    archive_write_set_format_zip(archive_.get());
    archive_write_set_options(archive_.get(), "compression-level=1");
    archive_write_set_bytes_per_block(archive_.get(), 0);
    archive_write_open(archive_.get(), &output_, nullptr, append, nullptr);
}

Result<> Zip::check(ssize_t status) const {
    const char *cause = status < 0 ? archive_error_string(archive_.get()) : "";
    return status >= 0 ? Result<>() : fail("cannot write the zip: {}", cause != nullptr ? cause : "no cause is given");
}

Result<> Zip::add(const std::string &name, const struct statx &status) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry *)> entry(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), status.stx_mode & (S_IFMT | 0777));
    archive_entry_set_size(entry.get(), S_ISREG(status.stx_mode) ? static_cast<la_int64_t>(status.stx_size) : 0);
    archive_entry_set_mtime(entry.get(), status.stx_mtime.tv_sec, 0);
    return check(archive_write_header(archive_.get(), entry.get()));
}

Result<> Zip::write(std::string_view bytes) {
    return check(archive_write_data(archive_.get(), bytes.data(), bytes.size()));
}

Result<> Zip::finish() {
    TRY(check(archive_write_close(archive_.get())));
    archive_.reset();
    return {};
}

std::string Zip::take_output(size_t limit) {
    std::string piece = output_.substr(taken_, limit);
    taken_ += piece.size();
    if (!has_output()) {
        output_.clear();
        taken_ = 0;
    }
    return piece;
}

} // namespace bulkhead::gateway
