#include "agent/kernel/tree.h"

namespace bulkhead::kernel {

namespace {

std::string text_of(const bh_top &top) {
    return {reinterpret_cast<const char *>(&top), sizeof(top)};
}

} // namespace

std::vector<std::string> texts_of(const View &view) {
    std::vector<std::string> texts = {text_of(view.top)};
    for (const std::string &name : view.names) {
        for (size_t offset = 0; offset <= name.size(); offset += BH_CHUNK) {
            texts.push_back(name.substr(offset, BH_CHUNK));
        }
    }
    return texts;
}

size_t Tree::child(size_t node, const std::string &text, uint16_t flags) {
    const auto [entry, is_new] = nodes_[node].children.emplace(text, nodes_.size());
    const size_t index = entry->second;
    if (is_new) {
        nodes_.emplace_back();
    }
    nodes_[index].mark.flags |= flags;
    return index;
}

uint32_t Tree::add(const Location &location, const Mark &mark) {
    const uint16_t on_the_way = mark.flags & BH_EDGE_PINNED;
    uint32_t met = mark.value;
    for (const View &view : location) {
        size_t node = 0;
        for (const std::string &text : texts_of(view)) {
            node = child(node, text, on_the_way);
        }
        Mark &held = nodes_[node].mark;
        const bool had_value = (held.flags & BH_EDGE_VALUE) != 0;
        if ((mark.flags & BH_EDGE_VALUE) != 0) {
            met = had_value && held.value != mark.value ? held.value : met;
            if (!had_value || (held.rights & ~mark.rights) != 0) {
                held.rights = had_value ? held.rights & mark.rights : mark.rights;
                held.value = mark.value;
            }
        }
        held.flags |= mark.flags;
    }
    return met;
}

uint32_t Tree::owner_at(const Location &location) const {
    for (const View &view : location) {
        const Node *node = nodes_.data();
        bool is_partitioned = false;
        for (const std::string &text : texts_of(view)) {
            const auto next = node->children.find(text);
            if (next == node->children.end() && is_partitioned) {
                return BH_UNCLAIMED;
            }
            if (next == node->children.end()) {
                break;
            }
            node = &nodes_[next->second];
            if ((node->mark.flags & BH_EDGE_VALUE) != 0) {
                return node->mark.value;
            }
            is_partitioned |= (node->mark.flags & BH_EDGE_PARTITION) != 0;
        }
    }
    return 0;
}

std::vector<Edge> Tree::edges() const {
    std::vector<Edge> edges;
    std::vector<size_t> order = {0}; // breadth first; a node's place here is its number
    for (uint32_t number = 0; number < order.size(); number++) {
        // The directories between a partitioned one and a root are partitioned too.
        const unsigned inherited = number == 0 ? 0 : edges[number - 1].value.flags & BH_EDGE_PARTITION;
        for (const auto &[text, index] : nodes_[order[number]].children) {
            const Node &node = nodes_[index];
            const unsigned flags = node.mark.flags | inherited | (node.children.empty() ? BH_EDGE_LEAF : 0);
            Edge edge{
                {.node = number},
                {static_cast<uint32_t>(order.size()), node.mark.value, node.mark.rights, static_cast<uint16_t>(flags)}};
            text.copy(edge.key.text, BH_CHUNK);
            edges.push_back(edge);
            order.push_back(index);
        }
    }
    return edges;
}

} // namespace bulkhead::kernel
