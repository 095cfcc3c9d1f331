// What a reader of the config folder learns from its journal, and what the agent remembers of templates.
#include "config/journal.h"
#include "config/reading.h"
#include "tests/unit/fake_node.h"

#include <nlohmann/json.hpp>

namespace bulkhead::config {
namespace {

TEST(Journals, KeepAnyNameAndRefuseHalfOfTheirText) {
    const std::string name = "projects/a b\n%41\xff.yaml";
    const std::string text = Journal{7, "-", {{name, "-", true}}, {{6, name}}, 5}.text();
    const Journal journal = must(Journal::parse(text));
    EXPECT_EQ(journal.files.at(0).name, name);
    EXPECT_EQ(journal.text(), text);
    for (size_t size = 0; size + 1 < text.size(); size++) {
        EXPECT_FALSE(Journal::parse(text.substr(0, size))) << size;
    }
}

TEST(Journals, NameWhatChangedOnlyAsFarBackAsTheyKnowAllOfIt) {
    Journal journal;
    for (int count = 1; count <= 200; count++) {
        journal = journal.next();
        journal.files = {{fmt::format("projects/a{}.yaml", count)}, {fmt::format("projects/b{}.yaml", count)}};
    }
    for (uint64_t earlier = 0; earlier <= 201; earlier++) {
        const auto names = journal.changed_since(earlier);
        ASSERT_EQ(names.has_value(), earlier >= 71 && earlier <= 200) << earlier;
        EXPECT_TRUE(!names || names->size() == 2 * (200 - earlier)) << earlier;
    }
}

TEST(Journals, WidenAReadingOfOneFileToItsWholeTransaction) {
    const Journal journal{1, "-", {{"projects/p.yaml", "-"}, {"projects/q.yaml", "-"}}};
    const Folder folder{{"projects/p.yaml", "name: p"},
                        {"projects/q.yaml", "name: q"},
                        {"projects/r.yaml", "name: r"},
                        {"projects/.journal", journal.text()}};
    const auto count_read = [&](uint64_t serial) {
        return must(read_folder(folder.path(), nullptr, Selection{{"projects/p.yaml"}, serial})).files.texts.size();
    };
    EXPECT_EQ(count_read(0), 2);
    EXPECT_EQ(count_read(1), 1);
}

TEST(Memories, OfAnEarlierReleaseHaveNoSymlinks) {
    FakeKernel kernel;
    std::string record;
    nlohmann::json::to_cbor(nlohmann::json::parse(R"({"links": {}, "unfollowed_roots": [], "job_scopes": [],
        "discovered": {"/projects": {"names": ["a"], "error": 0, "is_remembered": false}}})"),
                            record);
    must(kernel.pinned_store.write(maps::PinnedStore::Kind::memory, 0, record));
    EXPECT_EQ(daemon::read_persisted_state(kernel.pinned_store).discovered.at("/projects"), Instances{{"a"}});
}

} // namespace
} // namespace bulkhead::config
