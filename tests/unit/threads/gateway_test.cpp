// The gateway on a Unix socket, with its real server and threads.
#include "gateway/archive.h"
#include "gateway/routes.h"
#include "tests/unit/helpers.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/socket.h>

#include <clocale>
#include <csignal>
#include <thread>

namespace bulkhead::gateway {
namespace {

using testing::EndsWith;
using testing::Pair;

std::map<std::string, std::string> unzipped(const std::string &zip) {
    const std::unique_ptr<archive, int (*)(archive *)> reader(archive_read_new(), archive_read_free);
    archive_read_support_format_zip_seekable(reader.get());
    archive_read_open_memory(reader.get(), zip.data(), zip.size());
    std::map<std::string, std::string> files;
    for (archive_entry *entry = nullptr; archive_read_next_header(reader.get(), &entry) == ARCHIVE_OK;) {
        std::string &text = files[archive_entry_pathname(entry)];
        text.resize(archive_entry_size(entry));
        archive_read_data(reader.get(), text.data(), text.size());
    }
    return files;
}

struct Served : testing::Test {
    Served() {
        signal(SIGPIPE, SIG_IGN);
        setlocale(LC_CTYPE, "C.UTF-8");
        setenv("BULKHEAD_SOCKET", (folder / "no-agent").c_str(), 1);
        add_project("p", "p");
        add_project("q", "q");
        must(gateway.configs.start());
        std::vector<http::Listener> listeners;
        listeners.push_back(must(http::Listener::open(folder / "socket")));
        const auto admit = [this](int /*socket*/) { return gateway.connections.take("all", 8); };
        server =
            must(http::Server::start(std::move(listeners), {std::bind_front(answer, std::ref(gateway)), admit, notice,
                                                            16, std::chrono::seconds(1), std::chrono::seconds(60)}));
    }

    // By a rename, as a command does.
    void add_project(const std::string &name, const std::string &root) const {
        folder.write("config/projects/.new", fmt::format("{{name: {}, roots: [{}]}}", name, folder / ("data/" + root)));
        std::filesystem::rename(folder / "config/projects/.new", folder / ("config/projects/" + name + ".yaml"));
    }

    [[nodiscard]] os::Fd send(std::string_view bytes) const {
        os::Fd client(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
        const sockaddr_un address = must(os::socket_address(folder / "socket"));
        EXPECT_EQ(connect(client.get(), reinterpret_cast<const sockaddr *>(&address), sizeof(address)), 0);
        static_cast<void>(os::write_all(client.get(), bytes));
        return client;
    }

    [[nodiscard]] std::string get(const std::string &target) const {
        return os::read_all(send("GET " + target + " HTTP/1.0\r\n\r\n").get()).value_or("");
    }

    Folder folder{{"data/p/file", "of p"},
                  {"data/p/é/long", std::string(100'000, 'x')},
                  {"data/q/file", "of q"},
                  {"data/r/file", "of r"}};
    std::mutex mutex;
    std::string log;
    Notice notice = [this](std::string_view line) {
        const std::scoped_lock lock(mutex);
        log += line;
    };
    Options options{
        .root = folder / "data", .agent = {folder / "config", folder / "state", folder / "no-agent"}, .notice = notice};
    Gateway gateway{options, {options.agent, notice, {{}, {}}}, Refusals(notice)};
    http::Server server;
};

TEST_F(Served, EachProjectItsOwnFilesAndCountsTheRefusals) {
    EXPECT_THAT(get("/files/read?project_id=p&path=/p/file"), EndsWith("\r\n\r\nof p"));
    EXPECT_THAT(get("/files/read?project_id=p&path=/q/file"), HasSubstr(" 403 "));
    EXPECT_THAT(get("/metrics"), HasSubstr("denied_total{route=\"read\",reason=\"project_mismatch\"} 1\n"));
}

TEST_F(Served, AnArchiveWithEveryNameAndByte) {
    const std::string answer = get("/files/archive?project_id=p&path=/p");
    EXPECT_THAT(unzipped(answer.substr(answer.find("\r\n\r\n") + 4)),
                ElementsAre(Pair("p/", ""), Pair("p/file", "of p"), Pair("p/é/", ""),
                            Pair("p/é/long", std::string(100'000, 'x'))));
}

TEST_F(Served, NoArchivePastItsProjectsLimitOfEntries) {
    std::vector<http::Lease> others;
    while (others.size() < max_archive_entries / archive_entries_per_block) {
        others.push_back(gateway.archive_blocks.take("p", SIZE_MAX));
    }
    const std::string end_of_zip = "PK\5\6";
    EXPECT_THAT(get("/files/archive?project_id=p&path=/p"), testing::Not(HasSubstr(end_of_zip)));
    EXPECT_THAT(get("/files/archive?project_id=q&path=/q"), HasSubstr(end_of_zip));
    others.pop_back();
    EXPECT_THAT(get("/files/archive?project_id=p&path=/p"), HasSubstr(end_of_zip));
    const std::scoped_lock lock(mutex);
    EXPECT_THAT(log, HasSubstr("over 250000 entries"));
}

TEST_F(Served, ByASymlinkAsItLeadsNow) {
    std::filesystem::create_directory_symlink("r", folder / "data/link");
    add_project("s", "link");
    EXPECT_THAT(get("/files/read?project_id=s&path=/r/file"), EndsWith("of r"));
    std::filesystem::remove(folder / "data/link");
    gateway.configs.on_tick();
    EXPECT_THAT(get("/files/read?project_id=s&path=/r/file"), HasSubstr(" 403 "));
}

TEST_F(Served, BadHealthWhileASymlinkLeadsIntoAnotherProject) {
    std::filesystem::create_directory_symlink("r", folder / "data/link");
    add_project("s", "link");
    EXPECT_THAT(get("/healthz"), EndsWith("serving\n"));
    std::filesystem::remove(folder / "data/link");
    std::filesystem::create_directory_symlink("q", folder / "data/link");
    gateway.configs.on_tick();
    EXPECT_THAT(get("/healthz"), HasSubstr(" 503 "));
    EXPECT_THAT(get("/files/read?project_id=s&path=/link/file"), HasSubstr(" 403 "));
    std::filesystem::remove(folder / "data/link");
    gateway.configs.on_tick();
    EXPECT_THAT(get("/healthz"), EndsWith("serving\n"));
}

TEST_F(Served, RightAnswersWhileTheFolderChanges) {
    const auto ask_until = [&](const std::stop_token &stop) {
        while (!stop.stop_requested()) {
            EXPECT_THAT(get("/files/read?project_id=p&path=/p/file"), EndsWith("of p"));
            EXPECT_THAT(get("/files/list?project_id=p&path=/q"), HasSubstr(" 403 "));
            gateway.configs.on_tick();
        }
    };
    const std::array clients = {std::jthread(ask_until), std::jthread(ask_until)};
    for (int turn = 0; turn < 10; turn++) {
        const std::string name = fmt::format("n{}", turn);
        folder.write("data/" + name + "/file", name);
        add_project(name, name);
        EXPECT_THAT(get(fmt::format("/files/read?project_id={0}&path=/{0}/file", name)), EndsWith("\n" + name));
    }
}

TEST_F(Served, NoConnectionPastTheQuotaUntilASlowHeadIsEnded) {
    std::vector<os::Fd> slow;
    while (slow.size() < 8) {
        slow.push_back(send("GET /healthz HTTP/1.0\r\n"));
    }
    EXPECT_EQ(get("/healthz"), "");
    for (const os::Fd &client : slow) {
        EXPECT_THAT(os::read_all(client.get()).value_or(""), testing::Not(HasSubstr("serving")));
    }
    std::string answer;
    while (answer.empty()) { // their slots are given back a moment after they end
        answer = get("/healthz");
    }
    EXPECT_THAT(answer, EndsWith("serving\n"));
}

} // namespace
} // namespace bulkhead::gateway
