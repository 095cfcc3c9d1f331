#include "agent/maps/owners_editor.h"

#include <algorithm>
#include <cstring>

namespace bulkhead::maps {
namespace {

bool has(const bh_edge &edge, unsigned flag) {
    return (edge.flags & flag) != 0;
}

} // namespace

RootCounts::RootCounts(const std::vector<compile::Edge> &owners, uint32_t first_node) {
    std::vector<uint32_t> counts(owners.size() + 1);
    for (size_t left = owners.size(); left > 0; left--) { // each comes after its parent's
        const compile::Edge &edge = owners[left - 1];
        const uint32_t count = counts[edge.value.node] + (has(edge.value, BH_EDGE_ROOT) ? 1 : 0);
        counts[edge.key.node] += count;
        set(first_node + edge.value.node, count);
    }
}

void RootCounts::set(uint32_t node, uint32_t count) {
    if (count == 1) {
        others_.erase(node);
    } else {
        others_[node] = count;
    }
}

size_t OwnersEditor::most_new_nodes(const compile::MapDelta &delta) {
    size_t count = delta.changed.projects.size();
    for (const compile::MapDelta::Root &root : delta.added) {
        for (const compile::FsRelativePath &fs_path : root.location) {
            count += compile::texts_of(fs_path).size();
        }
    }
    return count;
}

std::optional<bh_edge> OwnersEditor::find(const bh_edge_key &key) const {
    const auto changed = changes_.find(compile::bytes_of(key));
    if (changed == changes_.end()) {
        return edges_.find(key);
    }
    return changed->second.value.node != 0 ? std::optional(changed->second.value) : std::nullopt;
}

void OwnersEditor::set(const compile::Edge &edge) {
    const bh_edge stored = edges_.find(edge.key).value_or(bh_edge());
    if (std::memcmp(&stored, &edge.value, sizeof(stored)) == 0) {
        changes_.erase(compile::bytes_of(edge.key));
    } else {
        changes_[compile::bytes_of(edge.key)] = edge;
    }
}

Result<std::vector<compile::Edge>> OwnersEditor::edges_to_root(const compile::FsRelativePath &fs_path,
                                                               uint32_t project) const {
    std::vector<compile::Edge> chain;
    for (const std::string &text : compile::texts_of(fs_path)) {
        const bh_edge_key key = compile::key_of(chain.empty() ? owners_ : chain.back().value.node, text);
        chain.push_back({key, find(key).value_or(bh_edge())});
    }
    const bh_edge &end = chain.back().value;
    if (!has(end, BH_EDGE_ROOT) || has(end, BH_EDGE_FIXED) || end.value != project) {
        return fail("a root is no longer where it was, or is not alone there");
    }
    return chain;
}

Result<> OwnersEditor::remove(const compile::FsRelativePath &fs_path, uint32_t project) {
    std::vector<compile::Edge> chain = TRY(edges_to_root(fs_path, project));
    if (!has(chain.back().value, BH_EDGE_LEAF)) {
        return fail("something stays beneath a root that goes");
    }
    for (compile::Edge &edge : chain) {
        const uint32_t left = counts_.at(edge.value.node) - 1;
        const bool is_fixed = has(edge.value, BH_EDGE_FIXED);
        const bool ends_here = left == 1 && has(edge.value, BH_EDGE_ROOT);
        if (is_fixed && ends_here) {
            return fail("it is not known whether a root is left with nothing beneath it");
        }
        counts_.set(edge.value.node, left == 0 && !is_fixed ? 1 : left); // a node that goes takes no room
        if (left == 0 && is_fixed) {
            emptied_.insert(edge.value.node);
        } else if (left == 0) {
            set({edge.key});
        } else if (ends_here) {
            edge.value.flags |= BH_EDGE_LEAF;
            set(edge);
        }
    }
    return {};
}

Result<> OwnersEditor::add(const compile::FsRelativePath &fs_path, const compile::Mark &mark) {
    const std::vector<std::string> texts = compile::texts_of(fs_path);
    bh_edge above{.node = owners_};
    for (const std::string &text : texts) {
        const bh_edge_key key = compile::key_of(above.node, text);
        const bool is_end = &text == &texts.back();
        const auto found = find(key);
        if (found && (is_end || (has(*found, BH_EDGE_VALUE) && found->value != mark.value))) {
            return fail("a new root meets what is there already");
        }
        bh_edge edge = found ? *found : bh_edge{.node = ++last_node_};
        edge.flags = (edge.flags & ~BH_EDGE_LEAF) | (above.flags & BH_EDGE_PARTITION) | BH_EDGE_PROTECTED;
        if (is_end) {
            edge = {edge.node, mark.value, mark.rights, static_cast<uint16_t>(edge.flags | mark.flags | BH_EDGE_LEAF)};
        }
        counts_.set(edge.node, found ? counts_.at(edge.node) + 1 : 1);
        emptied_.erase(edge.node);
        set({key, edge});
        above = edge;
    }
    return {};
}

Result<> OwnersEditor::change_roots(const compile::MapDelta &delta) {
    for (auto root = delta.removed.rbegin(); root != delta.removed.rend(); ++root) {
        for (const compile::FsRelativePath &fs_path : root->location) {
            TRY(remove(fs_path, root->project));
        }
    }
    for (const compile::MapDelta::Root &root : delta.regranted) {
        for (const compile::FsRelativePath &fs_path : root.location) {
            compile::Edge end = TRY(edges_to_root(fs_path, root.project)).back();
            end.value.rights = root.rights;
            set(end);
        }
    }
    for (const compile::MapDelta::Root &root : delta.added) {
        for (const compile::FsRelativePath &fs_path : root.location) {
            TRY(add(fs_path, compile::mark_of_root(root.rights, root.project)));
        }
    }
    return emptied_.empty() ? Result<>()
                            : fail("it is not known whether a directory that has lost its roots is protected");
}

void OwnersEditor::set_project(uint32_t id, uint32_t rules, uint32_t flags) {
    const bh_edge_key key = compile::key_of_project(owners_, id);
    const auto found = find(key);
    set({key, {.node = found ? found->node : ++last_node_, .value = rules, .flags = static_cast<uint16_t>(flags)}});
}

std::vector<compile::Edge> OwnersEditor::changes() const {
    std::vector<compile::Edge> edges;
    std::ranges::transform(changes_, std::back_inserter(edges), [](const auto &change) { return change.second; });
    return edges;
}

} // namespace bulkhead::maps
