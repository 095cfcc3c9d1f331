#include "agent/maps/publisher.h"
#include "tests/unit/fake_kernel.h"
#include "tests/unit/helpers.h"

namespace bulkhead::maps {
namespace {

using namespace compile;

std::vector<Edge> tree_of(const PathMap<uint32_t> &values) {
    Tree tree;
    for (const auto &[path, value] : values) {
        tree.add(FakeLocator::at(path), mark_of(BH_READ, true, value));
    }
    return tree.edges();
}

struct Trees : testing::Test {
    FakeKernel kernel;
    TreeStore store{kernel.edges};
    Publisher publisher{store, kernel.edges, kernel.generations};
};

TEST_F(Trees, ThatAreEqualAreStoredOnceUntilTheLastIsReleased) {
    const auto edges = tree_of({{"/a/b", 1}});
    const uint32_t id = must(store.acquire_for_sandbox(edges));
    EXPECT_EQ(must(store.acquire_for_sandbox(edges)), id);
    store.release(id);
    EXPECT_EQ(kernel.edges.size(), edges.size());
    store.release(id);
    EXPECT_EQ(kernel.edges.size(), 0);
}

TEST_F(Trees, OfOneGenerationReplaceThoseOfTheLast) {
    must(publisher.publish({.owners = tree_of({{"/d/old", 1}})}));
    must(publisher.publish({.owners = tree_of({{"/d/new", 2}})}));
    EXPECT_EQ(publisher.owner_at(FakeLocator::at("/d/old/f")), 0);
    EXPECT_EQ(publisher.owner_at(FakeLocator::at("/d/new/f")), 2);
    EXPECT_EQ(kernel.edges.size(), 3);
}

TEST_F(Trees, OfSandboxesPassToTheNextAgentAndTheRestGo) {
    const auto edges = tree_of({{"/a/b", 1}, {"/c", 2}});
    must(publisher.publish({.owners = tree_of({{"/d/p", 1}})}));
    const uint32_t id = must(store.acquire_for_sandbox(edges));
    must(store.acquire_for_sandbox(tree_of({{"/ended", 1}})));

    TreeStore next(kernel.edges);
    Publisher successor(next, kernel.edges, kernel.generations);
    next.adopt({id});
    EXPECT_EQ(successor.owner_at(FakeLocator::at("/d/p")), 1);
    must(successor.publish({}));
    EXPECT_EQ(kernel.edges.size(), edges.size());
    EXPECT_EQ(must(next.acquire_for_sandbox(edges)), id);
}

TEST_F(Trees, GetIdsThatAreFreeAgainOnceAllHaveBeenGiven) {
    const auto edges = tree_of({{"/a/b", 1}});
    const uint32_t low = must(store.acquire_for_sandbox(edges));
    kernel.edges.last = BH_SELF_TEST_NODES - 8;
    const uint32_t high = must(store.acquire_for_sandbox(tree_of({{"/c", 2}})));
    for (uint32_t round = 0; round < 5; round++) {
        must(publisher.publish({.owners = tree_of({{"/d/p", round + 1}})}));
        EXPECT_EQ(publisher.owner_at(FakeLocator::at("/d/p")), round + 1);
    }
    EXPECT_GT(kernel.generations.current(), low + edges.size());
    EXPECT_LT(kernel.generations.current(), high);
    EXPECT_EQ(kernel.edges.size(), edges.size() + 2 + 3);
}

} // namespace
} // namespace bulkhead::maps
