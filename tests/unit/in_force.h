// What the kernel in memory would enforce, as text without the numbers that it has for nodes and projects.
#pragma once

#include "agent/maps/registry.h"
#include "tests/unit/fake_kernel.h"

#include <bit>

namespace bulkhead {

class InForce {
  public:
    InForce(const FakeKernel &kernel, const maps::Registry &registry) : registry_(registry) {
        const FakeGenerations &generations = kernel.generations;
        for (const char last_byte : {'\0', generations.amended ? '\1' : '\0'}) {
            for (const compile::Edge &edge : kernel.edges.all()) {
                if (edge.key.text[BH_CHUNK] == last_byte) {
                    children_[edge.key.node][std::string(edge.key.text, BH_CHUNK)] = edge.value;
                }
            }
        }
        add_tree(generations.generation, "owners", true);
        add_patterns(generations);
    }

    [[nodiscard]] std::string text() const { return joined({lines_.begin(), lines_.end()}, "\n"); }

  private:
    void add_tree(uint32_t node, const std::string &way, bool is_of_owners) {
        for (const auto &[text, edge] : children_[node]) {
            const auto project = std::bit_cast<bh_project_key>(compile::key_of(node, text));
            if (edge.node == 0) {
                continue;
            }
            if (way == "owners" && project.no_filesystem[0] == 0) {
                lines_.insert(fmt::format("project {} {}", registry_.project(project.project), edge.flags));
                add_tree(edge.value, "rules of " + registry_.project(project.project), false);
                continue;
            }
            const std::string here = way + '/' + quote(text.substr(0, text.find_last_not_of('\0') + 1));
            const std::string owner =
                is_of_owners && (edge.flags & BH_EDGE_VALUE) != 0 ? registry_.project(edge.value) : "";
            lines_.insert(fmt::format("{} {:x} {} {}", here, edge.flags, edge.rights,
                                      owner.empty() ? std::to_string(edge.value) : owner));
            add_tree(edge.node, here, is_of_owners);
        }
    }

    void add_patterns(const FakeGenerations &generations) {
        for (uint32_t index = 0;; index++) {
            const bool is_amended = generations.amended && generations.patterns.contains({BH_AMENDED_OWNERS, index});
            const auto found =
                generations.patterns.find({is_amended ? BH_AMENDED_OWNERS : generations.generation, index});
            if (found == generations.patterns.end()) {
                return;
            }
            if (const bh_glob &pattern = found->second; pattern.tokens[0] != BH_TOKEN_END) {
                const std::string glob(pattern.tokens, std::ranges::find(pattern.tokens, BH_TOKEN_END));
                lines_.insert(
                    fmt::format("pattern {} {} {}", quote(glob), registry_.project(pattern.project), pattern.flags));
            }
        }
    }

    const maps::Registry &registry_;
    std::map<uint32_t, std::map<std::string, bh_edge>> children_;
    std::multiset<std::string> lines_;
};

} // namespace bulkhead
