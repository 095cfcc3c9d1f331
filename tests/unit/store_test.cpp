#include "base/fd.h"
#include "denials/denial.h"
#include "denials/store.h"
#include "tests/unit/helpers.h"

namespace bulkhead::denials {
namespace {

using namespace std::chrono_literals;

Denial denial_at(Time time, const std::string &project, const std::string &path, uint64_t cgroup = 1) {
    return {
        .time = time, .last_time = time, .project = project, .reason = "undeclared", .path = path, .cgroup = cgroup};
}

struct Store : testing::Test {
    Folder folder;
    std::string path = store_path(folder.path());
    StoreWriter writer = must(StoreWriter::open(path));
    Time start = now() - 10min;

    void add(std::vector<Denial> denials) { must(writer.add(denials)); }

    [[nodiscard]] std::vector<std::string> rows(const Filter &filter = {}) const {
        std::vector<std::string> found;
        must(read_store(path, filter, {},
                        [&](const Denial &row) { found.push_back(fmt::format("{} x{}", row.path, row.count)); }));
        return found;
    }
};

TEST_F(Store, FoldsRepeatsForAMinuteAndFindsThemByTheirLastTime) {
    add({denial_at(start, "p", "/a"), denial_at(start + 1s, "p", "/b"), denial_at(start + 50s, "p", "/a"),
         denial_at(start + 61s, "p", "/a")});
    EXPECT_THAT(rows(), ElementsAre("/a x2", "/b x1", "/a x1"));
    EXPECT_THAT(rows({.since = start + 40s, .until = start + 55s}), ElementsAre("/a x2"));
}

TEST_F(Store, KeepsAnyBytesAndMatchesWholeComponents) {
    add({denial_at(start, "p' OR 1", "/p1/\xff%"), denial_at(start, "q", "/p10")});
    EXPECT_THAT(rows({.path = "/p1"}), ElementsAre("/p1/\xff% x1"));
    EXPECT_THAT(rows({.project = "p' OR 1"}), ElementsAre("/p1/\xff% x1"));
}

TEST_F(Store, DropsWhatIsTooOld) {
    add({denial_at(start - 2h, "p", "/old"), denial_at(start, "p", "/new")});
    EXPECT_EQ(must(writer.trim({.max_age = 1h})), 0);
    EXPECT_THAT(rows(), ElementsAre("/new x1"));
}

TEST_F(Store, MakesRoomAtTheCostOfTheNoisyWorkload) {
    std::vector<Denial> denials = {denial_at(start, "q", "/quiet/project", 2),
                                   denial_at(start, "p", "/quiet/sibling", 3)};
    for (int number = 0; number < 3000; number++) {
        denials.push_back(denial_at(start + 1s, "p", fmt::format("/noise/{:0500}", number)));
    }
    add(denials);
    const int64_t lost = must(writer.trim({.max_size = 1'000'000}));
    EXPECT_THAT(rows({.path = "/quiet"}), ElementsAre("/quiet/project x1", "/quiet/sibling x1"));
    EXPECT_EQ(lost + rows().size(), denials.size());
    EXPECT_GT(rows().size(), 1000);
    writer = {};
    EXPECT_LE(std::filesystem::file_size(path), 1'000'000);
}

TEST_F(Store, LeavesALaterVersionsFileAlone) {
    must(must(Database::open(path, true)).run("PRAGMA user_version = 5"));
    const auto opened = StoreWriter::open(path);
    EXPECT_THAT(error_of(opened), HasSubstr("later version"));
    EXPECT_NE(opened.error().code, EBADMSG);
}

TEST_F(Store, FindsDamageInAnyPage) {
    constexpr int count = 600;
    std::vector<Denial> denials;
    denials.reserve(count);
    for (int number = 0; number < count; number++) {
        denials.push_back(denial_at(start, "p", fmt::format("/{:0100}", number)));
    }
    add(denials);
    writer = {};
    const std::string sound = must(os::read_file(path));
    constexpr size_t page = 4096;
    for (size_t offset = 4 * page; offset < sound.size(); offset += page) { // past the tops of the tables
        const Folder folder{{"damaged", std::string(sound).replace(offset, page, page, 'x')}};
        const auto opened = StoreWriter::open(folder / "damaged");
        EXPECT_EQ((opened ? opened->check().error() : opened.error()).code, EBADMSG) << offset;
    }
}

TEST(Times, AreReadAsPeopleAndLogsWriteThem) {
    for (const char *text : {"2030-01-31T14:00:00Z", "2030-01-31 15:00+01:00", "2030-01-31T09:00:00.000-0500"}) {
        EXPECT_EQ(format_time(must(parse_moment(text))), "2030-01-31T14:00:00.000000Z") << text;
    }
    for (const char *text : {"2030-02-30", "01/02/2030", "1", "-1h", "1y", "2030-01-31 14"}) {
        EXPECT_THAT(error_of(parse_moment(text)), HasSubstr("neither an age")) << text;
    }
}

} // namespace
} // namespace bulkhead::denials
