// The program with the services. It has every other command too, so bulkhead can pass any command line to it.
#include "cli/commands.h"

int main(int count, char **words) {
    return bulkhead::cli::run_command_line(count, words);
}
