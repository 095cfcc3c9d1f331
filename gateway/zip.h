// Writes a zip as a stream, with libarchive. The process's locale must be one of UTF-8.
#pragma once

#include "base/result.h"

#include <sys/stat.h>

#include <memory>

struct archive;

namespace bulkhead::gateway {

class Zip {
  public:
    Zip();
    Zip(const Zip &) = delete;
    Zip &operator=(const Zip &) = delete;

    Result<> add(const std::string &name, const struct statx &status); // a directory or a regular file
    Result<> write(std::string_view bytes);                            // of the last file, up to its size
    Result<> finish();

    [[nodiscard]] bool has_output() const { return taken_ < output_.size(); }
    std::string take_output(size_t limit); // finish() writes the directory of all entries at once

  private:
    Result<> check(ssize_t status) const;

    std::string output_;
    size_t taken_ = 0;
    std::unique_ptr<archive, int (*)(archive *)> archive_; // last, since freeing it writes to `output_`
};

} // namespace bulkhead::gateway
