#include "cluster/acceptance.h"

#include <algorithm>

namespace bulkhead::cluster {

Accepted Accepted::in(const Json &object) {
    return {text_at(object, "/spec/file"), texts_at(object, "/spec/roots"), texts_at(object, "/spec/hidden")};
}

Json Accepted::spec() const {
    return {{"file", file}, {"roots", roots}, {"hidden", hidden}};
}

Result<Acceptance> Acceptance::start(policy::Config base, std::string volume, Projects accepted) {
    Acceptance result;
    result.claims_ = TRY(Claims::of(base));
    result.base_ = std::move(base);
    result.volume_ = std::move(volume);
    result.accepted_ = std::move(accepted);
    for (const auto &[name, each] : result.accepted_) {
        std::ranges::for_each(each.hidden, std::bind_front(&Claims::hide, &result.claims_));
        if (!each.file.empty() && !result.accept(name, each.file)) {
            result.set(name, {});
        }
    }
    return result;
}

// A root that the project no longer has is hidden from then on.
void Acceptance::set(const std::string &name, Accepted next) {
    Accepted &current = accepted_[name];
    std::set<std::string> hidden(current.hidden.begin(), current.hidden.end());
    hidden.insert(current.roots.begin(), current.roots.end());
    for (const std::string &root : next.roots) {
        hidden.erase(root);
    }
    next.hidden.assign(hidden.begin(), hidden.end());
    std::ranges::for_each(next.hidden, std::bind_front(&Claims::hide, &claims_));
    if (next != current) {
        changes_.emplace_back(name, current = std::move(next));
    }
}

Result<> Acceptance::accept(const std::string &name, const Result<std::string> &file) {
    const std::string text = TRY(file);
    policy::Project project = TRY(parse_resource(name, text, base_, volume_));
    std::vector<std::string> roots = roots_of(project);
    TRY(claims_.put(std::move(project)));
    set(name, {text, std::move(roots)});
    return {};
}

void Acceptance::decide(const std::map<std::string, Wanted> &wanted) {
    for (const auto &[name, each] : accepted_) {
        if (!each.file.empty() && !wanted.contains(name)) {
            claims_.withdraw(name);
            set(name, {});
        }
    }
    std::set<std::pair<std::string, std::string>> waiting; // by age
    for (const auto &[name, each] : wanted) {
        if (const auto current = accepted_.find(name);
            current == accepted_.end() || each.file != current->second.file) {
            waiting.emplace(each.created, name);
        }
    }
    refusals_.clear();
    for (auto each = waiting.begin(); each != waiting.end();) {
        const std::string name = each->second;
        const auto current = accepted_.find(name);
        const bool was_in_force = current != accepted_.end() && !current->second.file.empty();
        if (const auto accepted = accept(name, wanted.at(name).file); !accepted) {
            refusals_[name] = accepted.error().message + (was_in_force ? "; its last valid spec stays in force" : "");
            ++each;
            continue;
        }
        refusals_.erase(name);
        each = waiting.erase(each);
        each = was_in_force ? waiting.begin() : each; // it may have given up what an older one waits for
    }
}

std::string Acceptance::refusal_of(const std::string &name) const {
    const auto found = refusals_.find(name);
    return found != refusals_.end() ? found->second : "";
}

} // namespace bulkhead::cluster
