#include "gateway/gateway.h"

#include "base/fd.h"
#include "base/text.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "cli/services.h"

#include <algorithm>
#include <malloc.h>

namespace bulkhead::cli {
namespace {

constexpr size_t least_token_size = 16;

Result<std::string> read_token(const std::string &file) {
    const std::string text = TRY(os::read_file(file));
    const std::string_view token = trimmed(std::string_view(text).substr(text.starts_with("\ufeff") ? 3 : 0));
    if (token.size() < least_token_size ||
        std::ranges::any_of(token, [](char byte) { return byte <= ' ' || byte > '~'; })) {
        return fail("{} must hold one word of {} or more ASCII characters", quote(file), least_token_size);
    }
    return std::string(token);
}

Result<> serve(const GatewayOptions &options) {
    return bulkhead::gateway::run(
        {options.root, options.folders.agent_paths(),
         options.addresses.empty() ? std::vector<std::string>{"127.0.0.1:9465"} : options.addresses,
         options.token_file.empty() ? "" : TRY(read_token(options.token_file)), options.project_header, notice,
         [](std::string_view line) { static_cast<void>(os::write_all(STDOUT_FILENO, line)); }});
}

} // namespace

int run_gateway(const GatewayOptions &options) {
    // libarchive allocates a compressor for each entry, whose pages would otherwise go back to the kernel each time.
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 20);
    const Error error = serve(options).error();
    return report(error, error.code == 0 || error.code == ENOENT ? bad_input : failure);
}

} // namespace bulkhead::cli
