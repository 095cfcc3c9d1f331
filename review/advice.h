// The rule that a project should get for an access. `learn`, `why` and `project allow` all ask here.
#pragma once

#include "review/people.h"

#include <sys/stat.h>

namespace bulkhead::review {

// Whose access it was. What is unknown is empty.
struct Asker {
    People::Person user = nullptr; // none stands for whoever's directory the path lies in
    std::string job;
    bool is_pod = false;
};

class Advisor {
  public:
    explicit Advisor(People &people) : people_(people) {}

    // The path as a rule should have it: with ${HOME}, ${USER} or ${JOB_ID} where it is the asker's own. The error says
    // what the rule would open, as a sentence that starts with "it". The path has no symlink.
    Result<std::string> rule_for(const std::string &path, bool writes, const Asker &asker);

  private:
    struct Personal {
        People::Person user = nullptr;
        std::string directory;
        bool is_home = false;
    };

    const PathMap<People::Person> &homes();
    std::optional<Personal> personal_directory_of(const std::string &path, People::Person asker);
    bool is_someones(const std::string &path, const struct stat &status, const struct stat &parent);
    Result<> check_contents(const std::string &directory, bool is_own);

    People &people_;
    std::optional<PathMap<People::Person>> homes_; // without symlinks
    PathMap<Result<>> contents_;
};

// The command that adds the rule.
std::string allow_command(const std::string &project, const std::string &rule, bool writes);

} // namespace bulkhead::review
