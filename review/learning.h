// From projects' stored denials to the rules that would have let them through.
#pragma once

#include "review/advice.h"
#include "review/judge.h"

namespace bulkhead::review {

struct Tally {
    int64_t denials = 0;
    std::set<std::string> jobs, projects;
    std::set<uid_t> users;

    void add(const Tally &other);
    [[nodiscard]] std::string text() const; // like "12 denials, 3 jobs, 2 users"
};

struct Proposal {
    std::string subject; // a project, or a template's directory
    Kind kind = Kind::read_only;
    std::string path; // may have variables
    Tally tally;
    std::optional<AllowedAddress> address; // for network.allow, in place of the rule
};

class Learning {
  public:
    explicit Learning(Judge &judge) : judge_(judge) {}

    void add(const denials::Denial &denial);

    // With a template, a rule goes there if more than half of its projects needed it, or two did and it has a variable.
    std::vector<Proposal> proposals(const Template *shared);
    // What no rule is proposed for, by the path or the like, and the cause.
    [[nodiscard]] const std::map<std::pair<std::string, std::string>, Tally> &withheld() const { return withheld_; }

  private:
    struct Need {
        std::string path; // one that the rule stands for
        Asker asker;
        Tally tally;
    };
    using Needs = std::map<Kind, PathMap<Need>>; // by the rule's path

    Result<std::string> rule_for(const Project &project, const std::string &path, Kind kind, const Asker &asker);
    void add_connection(const denials::Denial &denial);
    std::vector<Proposal> proposals_for(const Project &project, const Needs &needs);

    Judge &judge_;
    People people_;
    Advisor advisor_{people_};
    std::map<std::tuple<std::string, std::string, Kind, uid_t, bool, std::string>, Result<std::string>> rules_;
    std::map<std::string, Needs> needs_;                                                // by project
    std::map<std::string, std::map<IpAddress, std::map<uint16_t, Tally>>> connections_; // by project, address and port
    std::map<std::pair<std::string, std::string>, Tally> withheld_;
};

} // namespace bulkhead::review
