#include "agent/maps/publisher.h"

#include <algorithm>

namespace bulkhead::maps {
namespace {

bh_edge_key in_amendment(bh_edge_key key) {
    key.text[BH_CHUNK] = 1;
    return key;
}

} // namespace

Result<> Publisher::fill(const compile::Generation &generation, uint32_t owners, Trees &held) {
    std::vector<compile::Edge> projects;
    for (const auto &project : generation.projects) {
        const uint32_t rules = TRY(trees_.acquire(project.rules));
        held[project.id] = rules;
        const auto node = static_cast<uint32_t>(generation.owners.size() + projects.size() + 1);
        projects.push_back(
            {compile::key_of_project(0, project.id), {node, rules, 0, static_cast<uint16_t>(project.flags)}});
    }
    TRY(edges_.insert(generation.owners, owners));
    TRY(edges_.insert(projects, owners));
    for (uint32_t index = 0; index < generation.patterns.size(); index++) {
        TRY(generations_.add_pattern({owners, index}, generation.patterns[index]));
    }
    generations_.add_to_filter(generation.filter_slots, generation.has_partitions);
    generations_.add_snapshot_initials(generation.snapshot_initials);
    return {};
}

void Publisher::set_published(const Trees &held) {
    for (const auto &[id, rules] : held) {
        published_.resize(std::max<size_t>(published_.size(), id + 1));
        if (const uint32_t earlier = std::exchange(published_[id], rules); earlier != 0) {
            unused_.push_back(earlier);
        }
    }
}

void Publisher::index_generation(const compile::Generation &generation, uint32_t owners) {
    root_counts_ = RootCounts(generation.owners, owners);
    pattern_indexes_.clear();
    blank_patterns_.clear();
    for (pattern_count_ = 0; pattern_count_ < generation.patterns.size(); pattern_count_++) {
        pattern_indexes_.emplace(generation.patterns[pattern_count_].project, pattern_count_);
    }
}

void Publisher::release_unused() {
    for (const uint32_t id : std::exchange(unused_, {})) {
        trees_.release(id);
    }
}

Result<> Publisher::publish(const compile::Generation &generation) {
    TRY(generation.check_limits());
    if (!unused_.empty()) {
        TRY(generations_.wait_for_readers());
    }
    release_unused();
    generations_.drop_others(); // also those that an agent was killed while filling
    const size_t size = generation.owners.size() + generation.projects.size();
    const uint32_t owners = TRY(trees_.new_nodes(size));
    const auto is_new = [&](const compile::Edge &edge) {
        return edge.value.node > owners && edge.value.node - owners <= size;
    };
    Trees held;
    auto filled = fill(generation, owners, held);
    if (filled) {
        generations_.switch_to(owners);
        unused_ = std::exchange(published_, {});
        set_published(held);
        index_generation(generation, owners);
    } else {
        std::ranges::transform(held, std::back_inserter(unused_), [](const auto &tree) { return tree.second; });
    }
    can_amend_ = filled ? generations_.wait_for_readers().has_value() : can_amend_;
    if (filled && !can_amend_) {
        return {}; // the new one is in force, and the next call clears the old one away
    }
    release_unused();
    generations_.drop_others();
    edges_.erase_if(
        [&](const compile::Edge &edge) { return filled ? !is_new(edge) && !trees_.holds(edge) : is_new(edge); });
    return filled;
}

Result<Publisher::Patterns> Publisher::place_patterns(const compile::MapDelta &delta) {
    Patterns patterns;
    std::vector<uint32_t> projects = delta.deleted;
    std::ranges::transform(delta.changed.projects, std::back_inserter(projects), &compile::Generation::Project::id);
    for (const uint32_t project : projects) {
        while (const auto held = pattern_indexes_.extract(project)) {
            patterns[held.mapped()] = {};
            blank_patterns_.push_back(held.mapped());
        }
    }
    for (const bh_glob &pattern : delta.changed.patterns) {
        if (blank_patterns_.empty()) {
            blank_patterns_.push_back(pattern_count_++);
        }
        patterns[blank_patterns_.back()] = pattern;
        pattern_indexes_.emplace(pattern.project, blank_patterns_.back());
        blank_patterns_.pop_back();
    }
    return pattern_count_ <= BH_MAX_CGROUP_GLOBS ? Result<Patterns>(std::move(patterns))
                                                 : fail("there are too many patterns");
}

Result<> Publisher::write_amendment(std::vector<compile::Edge> edges, const Patterns &patterns) {
    for (compile::Edge &edge : edges) {
        edge.key = in_amendment(edge.key);
    }
    for (const auto &[index, pattern] : patterns) {
        TRY(generations_.add_pattern({BH_AMENDED_OWNERS, index}, pattern));
    }
    return edges_.insert(edges, 0);
}

// Copies the active amendment into the generation, switches back to the generation, and erases the amendment.
Result<> Publisher::merge_amendment(const std::vector<compile::Edge> &edges, const Patterns &patterns) {
    const uint32_t owners = generations_.current();
    TRY(generations_.wait_for_readers());
    release_unused();
    for (const compile::Edge &edge : edges) {
        edges_.erase(edge.key);
        if (edge.value.node != 0) {
            TRY(edges_.insert({&edge, 1}, 0));
        }
    }
    for (const auto &[index, pattern] : patterns) {
        TRY(generations_.add_pattern({owners, index}, pattern));
    }
    generations_.switch_to(owners);
    TRY(generations_.wait_for_readers());
    for (const compile::Edge &edge : edges) {
        edges_.erase(in_amendment(edge.key));
    }
    for (const auto &[index, pattern] : patterns) {
        generations_.erase_pattern({BH_AMENDED_OWNERS, index});
    }
    return {};
}

Result<> Publisher::amend(const compile::MapDelta &delta) {
    if (!std::exchange(can_amend_, false)) {
        return fail("the generation in force cannot be amended");
    }
    OwnersEditor editor(edges_, root_counts_, generations_.current(),
                        TRY(trees_.new_nodes(OwnersEditor::most_new_nodes(delta))));
    TRY(editor.change_roots(delta));
    Trees held;
    for (const auto &project : delta.changed.projects) {
        const uint32_t rules = unused_.emplace_back(TRY(trees_.acquire(project.rules)));
        held[project.id] = rules;
        editor.set_project(project.id, rules, project.flags);
    }
    for (const uint32_t id : delta.deleted) {
        held[id] = 0;
        editor.remove_project(id);
    }
    const std::vector<compile::Edge> edges = editor.changes();
    const Patterns patterns = TRY(place_patterns(delta));
    TRY(write_amendment(edges, patterns));
    generations_.add_to_filter(delta.changed.filter_slots, delta.changed.has_partitions);
    generations_.switch_to(BH_AMENDED_OWNERS);

    unused_.clear();
    set_published(held);
    can_amend_ = merge_amendment(edges, patterns).has_value(); // it is in force either way
    return {};
}

uint32_t Publisher::owner_at(const compile::Location &location) const {
    const auto find = [&](uint32_t node, const std::string &text) {
        const auto amended =
            generations_.is_amended() ? edges_.find(in_amendment(compile::key_of(node, text))) : std::nullopt;
        if (!amended) {
            return edges_.find(compile::key_of(node, text));
        }
        return amended->node != 0 ? amended : std::nullopt;
    };
    return compile::owner_in(generations_.current(), find, location);
}

} // namespace bulkhead::maps
