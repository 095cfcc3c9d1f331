// Writes a zip as a stream. A zip ends with a directory of all its entries, which the libraries keep in memory: over
// 100 MB for a million. This one keeps it in a temporary file.
#pragma once

#include "base/fd.h"

#include <sys/stat.h>
#include <zlib.h>

namespace bulkhead::gateway {

// Each function returns false once the archive is of no more use.
class Zip {
  public:
    explicit Zip(std::function<bool(std::string_view)> output);
    Zip(const Zip &) = delete;
    Zip &operator=(const Zip &) = delete;
    ~Zip() { deflateEnd(&stream_); }

    // A directory, or a regular file that is open at its start. `name` is UTF-8.
    bool add(const std::string &name, const struct statx &status, int fd);
    bool finish();

  private:
    bool write(std::string_view bytes);
    bool compress(int fd, uint64_t size, uint32_t &checksum);
    bool spill_directory();

    std::function<bool(std::string_view)> output_;
    z_stream stream_{};
    uint64_t offset_ = 0, entries_ = 0;
    os::Fd spilled_;        // the start of the directory
    std::string directory_; // the rest
};

} // namespace bulkhead::gateway
