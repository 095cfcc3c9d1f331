// The fleet's client. tests/cli/test_fleet.py runs these, each on an empty database that BULKHEAD_FLEET names.
#include "denials/fleet/connection.h"
#include "denials/fleet/forwarder.h"
#include "denials/fleet/reader.h"
#include "denials/fleet/schema.h"
#include "tests/unit/helpers.h"

namespace bulkhead::fleet {
namespace {

struct Fleet : testing::Test {
    Fleet() {
        denials::Denial row{.time = denials::now(),
                            .last_time = denials::now(),
                            .node = "n1",
                            .reason = "undeclared",
                            .path = odd_path};
        must(must(denials::StoreWriter::open(denials::store_path(folder.path()))).add({&row, 1}));
        must(Forwarder(folder.path(), address, [](std::string_view /*line*/) {}).catch_up());
    }

    [[nodiscard]] std::vector<std::string> paths(std::span<const char *const> known = released_migrations()) const {
        std::vector<std::string> found;
        DatabaseReader reader(must(open_database(address, Role::reader, known)));
        must(reader.read({}, [&](const denials::Denial &row) { found.push_back(row.path); }));
        return found;
    }

    static std::vector<const char *> released_and(const char *next) {
        std::vector all(released_migrations().begin(), released_migrations().end());
        all.push_back(next);
        return all;
    }

    const char *variable = getenv("BULKHEAD_FLEET");
    std::string address = variable != nullptr ? variable : throw std::runtime_error("BULKHEAD_FLEET is not set");
    std::string odd_path = "/\xff\"\\x00{},'";
    Folder folder;
};

TEST_F(Fleet, KeepsItsRowsThroughAMigration) {
    EXPECT_THAT(paths(), ElementsAre(odd_path));
    const std::string next =
        fmt::format("ALTER TABLE bulkhead.denials ADD COLUMN later text; CREATE OR REPLACE FUNCTION "
                    "bulkhead.version() RETURNS bigint LANGUAGE sql AS 'SELECT {}::bigint'",
                    released_migrations().size() + 1);
    const auto later = released_and(next.c_str());
    EXPECT_THAT(error_of(open_database(address, Role::reader, later)), HasSubstr("forward --once"));
    must(open_database(address, Role::writer, later));
    must(open_database(address, Role::writer, later)); // which would fail if it ran the migration again
    EXPECT_THAT(paths(later), ElementsAre(odd_path));
    EXPECT_THAT(error_of(open_database(address, Role::writer)), HasSubstr("upgrade bulkhead"));
}

TEST_F(Fleet, IsUnchangedByAMigrationThatFails) {
    EXPECT_THAT(
        error_of(open_database(address, Role::writer, released_and("DELETE FROM bulkhead.denials; SELECT 1 / 0"))),
        HasSubstr("division by zero"));
    EXPECT_THAT(paths(), ElementsAre(odd_path));
}

} // namespace
} // namespace bulkhead::fleet
