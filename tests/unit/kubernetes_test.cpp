#include "agent/workloads/container_rules.h"
#include "plugins/kubernetes/gate.h"
#include "policy/format/membership.h"
#include "tests/unit/helpers.h"

#include <sys/socket.h>

namespace bulkhead::kubernetes {
namespace {

using namespace std::string_literals;

Pod pod_in(const std::string &parent) {
    return {.id = "sandbox", .uid = "a-b", .cgroup_parent = parent};
}

TEST(Pods, HaveACgroupUnderEitherDriver) {
    EXPECT_EQ(must(cgroup_of(pod_in("kubepods-burstable-poda_b.slice"))),
              "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-poda_b.slice");
    EXPECT_EQ(must(cgroup_of(pod_in("/kubepods/poda-b"), {.id = "c1"}, "/kubepods/poda-b/c1/init.scope")),
              "/kubepods/poda-b/c1");
    EXPECT_THAT(error_of(cgroup_of(pod_in("/kubepods"))), HasSubstr("not its own"));
    EXPECT_FALSE(cgroup_of(pod_in("/kubepods/poda-b"), {.id = "c1"}, "/kubepods/poda-b/c2"));
}

TEST(Pods, AreFoundAboveTheirProcesses) {
    EXPECT_EQ(pod_cgroup_above("/kubepods/burstable/poda-b/c1/container"), "/kubepods/burstable/poda-b");
    EXPECT_EQ(pod_cgroup_above("/kubepods.slice/kubepods-poda_b.slice/cri-c1.scope"),
              "/kubepods.slice/kubepods-poda_b.slice");
    EXPECT_EQ(pod_cgroup_above("/podman/kubepods/burstable/c1"), "");
    EXPECT_EQ(pod_cgroup_above("/podman/c1"), "");
}

TEST(Pods, HaveEachContainerOneNameBeneathThem) {
    const auto cgroup = [](const std::string &id, const std::string &path) {
        return cgroup_of(pod_in("/kubepods/poda-b"), {.id = id, .cgroups_path = path});
    };
    EXPECT_EQ(must(cgroup("c1", "/kubepods/poda-b/c1")), "/kubepods/poda-b/c1");
    EXPECT_THAT(error_of(cgroup("c1", std::string("slice:c\0:c1", 11))), HasSubstr("nor a cgroup of its own"));
    EXPECT_THAT(error_of(cgroup(".", "/kubepods/poda-b/..")), HasSubstr("nor a cgroup of its own"));
}

TEST(Pods, OwnAMountByWhereItsFilesLiveAndNotByItsMountPoint) {
    const std::vector<os::Mount> node = {{"0:50", "/", "/kubelet/pods/a-b/volumes/kubernetes.io~secret/s", "tmpfs"},
                                         {"0:51", "/", "/srv/volume", "tmpfs"}};
    const auto is_own = [&](const os::Mount &mount) { return daemon::is_pods_own(mount, pod_in(""), node); };
    EXPECT_TRUE(is_own({"0:50", "/..1/key", "/key", "tmpfs"}));
    EXPECT_TRUE(is_own({"0:52", "/", "/dev", "tmpfs"}));
    EXPECT_TRUE(is_own({"8:1", "/pods/a-b/volumes/kubernetes.io~empty-dir/e", "/e", "ext4"}));
    EXPECT_FALSE(is_own({"8:1", "/pods/other/volumes/kubernetes.io~empty-dir/e", "/e", "ext4"}));
    EXPECT_FALSE(is_own({"0:51", "/", "/dev/shm", "tmpfs"}));
    EXPECT_FALSE(is_own({"0:53", "/", "/etc/hosts", "nfs4"}));
}

TEST(Pods, OwnTheVolumesOfTheirImages) {
    const os::Mount volume{"8:1", "/containerd/io.containerd.grpc.v1.cri/containers/c1/volumes/f00", "/db", "ext4"};
    EXPECT_TRUE(daemon::is_pods_own(volume, pod_in(""), {}, "c1"));
    EXPECT_FALSE(daemon::is_pods_own(volume, pod_in(""), {}, "c2"));
}

TEST(BootGuard, ClosesWhatHoldsTheRootsOnEachMount) {
    policy::Owners owners;
    for (const char *root :
         {"/data/a b/p", "/data/a b/q/r", "/nfs/p", "/fuse/p", "/disk/p", "/disk/q", "/memory/p", "/image"}) {
        must(owners.add_root(root, {policy::Kind::read_write, root}));
    }
    const ClosedDirectories closed = directories_to_close({{"0:1", "/", "/", "overlay"},
                                                           {"8:1", "/srv/volume", "/data", "ext4"},
                                                           {"0:2", "/export", "/nfs", "nfs4"},
                                                           {"0:3", "/", "/fuse", "fuse.juicefs"},
                                                           {"8:2", "/", "/disk", "xfs"},
                                                           {"0:4", "/", "/memory", "tmpfs"},
                                                           {"8:3", "/", "/other", "btrfs"}},
                                                          owners);
    EXPECT_EQ(text_of(closed), "ext4/3/=a b/fuse/0/=/nfs/0/=/nfs4/0/=/xfs/0/=/xfs/1/=p/xfs/1/=q/");
    EXPECT_EQ(must(parse_closed_directories(text_of(closed))), closed);
    EXPECT_THAT(error_of(parse_closed_directories("ext4/3/")), HasSubstr("damaged"));
}

TEST(BootGuard, LeavesNothingOnceItIsRemoved) {
    const Folder folder{{"program", "text"}};
    const Folder node;
    const BootPaths paths{node.path(), node.path(), "/opt/guard"};
    for (int round = 0; round < 2; round++) {
        must(install_boot_guard(folder / "program", paths, {}));
    }
    EXPECT_THAT(must(os::read_file(node / "kubelet.service.requires/bulkhead-boot-guard.service")),
                HasSubstr("ExecStart=/opt/guard/bulkhead-gate /opt/guard/closed"));
    must(remove_boot_files("", paths));
    EXPECT_TRUE(std::filesystem::is_empty(node.path()));
}

TEST(Gate, AdmitsOnlyEarlyNamespacesUntilTheAgentEnforces) {
    const Folder folder{{"program", "text"}};
    must(install_gate(folder / "program", folder.path(), {"kube-system", "storage"}));
    bool is_enforced = false;
    bool is_guarded = false;
    must(set_gated_namespaces(folder.path(), {"research"}));
    const Events events = gate_events(folder.path(), [&] { return is_enforced; }, [&] { return is_guarded; });
    const Pod tenant{.selector = {"research"}};
    must(events.on_pod({.selector = {"storage"}}));
    EXPECT_THAT(error_of(events.on_pod(tenant)), HasSubstr("waits for this node's agent"));
    EXPECT_FALSE(events.on_container(tenant, {}, true));
    EXPECT_FALSE(events.on_pod({.selector = {"network"}}));
    is_guarded = true;
    must(events.on_pod({.selector = {"network"}}));
    EXPECT_FALSE(events.on_pod(tenant));
    is_enforced = true;
    must(events.on_pod(tenant));
    is_enforced = false;
    must(remove_gate(folder.path()));
    must(events.on_pod(tenant));
}

TEST(Pods, ThatMatchTwoProjectsAreRefused) {
    policy::Config config;
    must(config.add({.name = "p", .match = {.kubernetes = {{"research", {{"team", "p"}}}}}}));
    must(config.add({.name = "q", .match = {.kubernetes = {{"research", {{"tier", "q"}}}}}}));
    const auto match = [&](const policy::PodSelector &pod) {
        return matching_project(config, policy::pod_matcher(pod));
    };
    EXPECT_EQ(must(match({"research", {{"app", "x"}, {"team", "p"}}}))->name, "p");
    EXPECT_EQ(must(match({"other", {{"team", "p"}}})), nullptr);
    EXPECT_THAT(error_of(match({"research", {{"team", "p"}, {"tier", "q"}}})), HasSubstr("two projects"));
}

// What only the latest runtimes send, spelled from the field numbers.
TEST(NriPlugin, TakesAnInventoryInPartsAndEventsByTheirOwnMethods) {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    const os::Fd runtime(ends[1]);
    Plugin plugin = must(Plugin::over(os::Fd(ends[0])));
    std::vector<std::string> seen;
    const Events events{
        .on_inventory = [&](const auto &pods,
                            const auto & /*containers*/) { seen.push_back(std::to_string(pods.size())); },
        .on_pod = [&](const Pod &pod) -> Result<> { return fail("no room for {}", pod.name); }};
    const auto field = [](int number, const std::string &bytes) {
        return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
    };
    const auto answer = [&] {
        std::array<char, 512> block{};
        return std::string(block.data(), read(runtime.get(), block.data(), block.size()));
    };
    const auto call = [&](const std::string &method, const std::string &payload) {
        const std::string body = field(2, method) + field(3, payload);
        for (const char byte : "\0\0\0"s + static_cast<char>(body.size()) + "\0\0\0\1\1\0"s + body) {
            must(os::write_all(runtime.get(), "\0\0\0\1\0\0\0\1"s + byte)); // each in a frame of its own
            must(plugin.serve(events));
        }
        return answer();
    };
    EXPECT_THAT(answer(), HasSubstr("RegisterPlugin"));
    const std::string pod = field(1, field(2, "web"));
    EXPECT_THAT(call("Synchronize", pod + "\x18\1"), testing::EndsWith("\x10\1"));
    EXPECT_FALSE(plugin.is_synchronized());
    call("Synchronize", pod);
    EXPECT_THAT(seen, ElementsAre("2"));
    EXPECT_THAT(call("RunPodSandbox", pod), HasSubstr("\x08\2\x12\x19"
                                                      "bulkhead: no room for web"));
    EXPECT_THAT(call("UpdatePodSandbox", pod), HasSubstr("\x08\x0c"));
}

} // namespace
} // namespace bulkhead::kubernetes
