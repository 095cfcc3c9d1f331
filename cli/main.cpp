#include "cli/options.h"
#include "cli/output.h"

int main(int count, char **words) {
    using namespace bulkhead::cli;
    try {
        const int status = dispatch({words + 1, words + count});
        return fflush(stdout) == 0 ? status : report(bulkhead::fail_errno("cannot write the output").value(), failure);
    } catch (const std::exception &error) {
        return report({error.what()}, failure);
    }
}
