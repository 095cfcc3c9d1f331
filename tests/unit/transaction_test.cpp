// The writer of a config folder, stopped after each of its steps. tests/cli/test_transactions.py stops it at each call.
#include "config/transaction.h"
#include "tests/unit/helpers.h"

namespace bulkhead::config {
namespace {

struct Transactions : testing::Test {
    Transactions() { after.texts = {{"projects/p.yaml", "{name: p, roots: [/d]}"}}; }

    [[nodiscard]] Transaction staged() const {
        Transaction transaction = must(Transaction::begin(folder.path()));
        must(transaction.stage(before, after, "move", true));
        return transaction;
    }
    [[nodiscard]] auto texts() const { return must(read_config_files(folder.path())).texts; }

    Folder folder{{"projects/p.yaml", "name: p"}, {"projects/q.yaml", "{name: q, roots: [/d]}"}};
    ConfigFiles before = must(read_config_files(folder.path())), after = before;
};

TEST_F(Transactions, ThatAreOnlyStagedChangeNothing) {
    static_cast<void>(staged());
    EXPECT_EQ(texts(), before.texts);
    EXPECT_FALSE(must(Transaction::begin(folder.path())).has_resumed());
    EXPECT_EQ(texts(), before.texts);
}

TEST_F(Transactions, HoldWholeFromTheirCommitAndAreFinishedByTheNext) {
    must(staged().commit());
    EXPECT_EQ(must(os::read_file(folder / "projects/p.yaml")), "name: p");
    EXPECT_EQ(texts(), after.texts);
    EXPECT_TRUE(must(Transaction::begin(folder.path())).has_resumed("move"));
    EXPECT_EQ(must(os::read_file(folder / "projects/p.yaml")), after.texts.begin()->second);
    EXPECT_FALSE(std::filesystem::exists(folder / "projects/q.yaml"));
}

TEST_F(Transactions, AreUndoneWhole) {
    Transaction transaction = staged();
    must(transaction.commit());
    must(transaction.finish());
    must(transaction.undo());
    EXPECT_EQ(texts(), before.texts);
}

} // namespace
} // namespace bulkhead::config
