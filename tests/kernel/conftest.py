import json
import os
import shutil

import pytest

pytest.register_assert_rewrite("harness", "checkout")
import bpf  # noqa: E402
import harness  # noqa: E402
import hpc  # noqa: E402
import site_layout  # noqa: E402

CORE = {"test_cache", "test_escape", "test_isolation", "test_moves"}


@pytest.fixture(scope="session", autouse=True)
def guest():
    assert os.path.exists("/run/vm"), "these tests change the machine: run them through scripts/test"
    shutil.copy(harness.BUILD / "bulkhead", harness.BULKHEAD)
    harness.WORK.mkdir()
    with open("/etc/passwd", "a") as passwd:
        passwd.write("sandbox:x:2000:2000::/home/sandbox:/bin/sh\n")
        # fusermount needs a name for its caller. An entry that the machine already has comes first.
        passwd.write(f"tester:x:{harness.USER}:{harness.USER}::/:/bin/sh\n")
    with open("/etc/group", "a") as group:
        group.write("sandbox:x:2000:\nextra:x:2001:sandbox\n")
    site_layout.make_volume()


class Node:
    """Keeps one agent for as long as tests want the same one, since a start is slow in emulation."""

    agent = None
    key = None
    starts = 0
    is_passed_on = False

    def use(self, projects, settings=None):
        """An agent that has never had another configuration."""
        key = json.dumps([projects, settings], default=str)
        if key != self.key:
            self.clear()
            self.starts += 1
            config = harness.WORK / f"config-{self.starts}"
            harness.write_config(config, projects, settings)
            self.agent, self.key = harness.Agent(config), key
        return self.agent

    def switch_to(self, projects, settings=None):
        """Reloads the agent that the last call gave, if it can. Its counters and its denial store then go on."""
        if not (self.agent and self.is_passed_on and not bpf.has_any_project_mounted() and harness.remove_cgroups()):
            self.clear()
            self.use(projects, settings)
        else:
            for file in (self.agent.config / "projects").iterdir():
                file.unlink()
            harness.write_config(self.agent.config, projects, settings)
            harness.succeeds(harness.bulkhead("reload"))
        self.key, self.is_passed_on = None, True
        return self.agent

    def clear(self):
        if self.agent:
            self.agent.detach()
        self.agent, self.key, self.is_passed_on = None, None, False


@pytest.fixture(scope="session")
def node(guest):
    return Node()


@pytest.fixture(autouse=True)
def no_unexpected_cross_project_denial(node):
    yield
    if node.agent:
        node.agent.check_no_surprise()


@pytest.fixture
def agent(node):
    return node.use(site_layout.PROJECTS, site_layout.SETTINGS)


@pytest.fixture
def p(agent):
    """A cgroup that is bound to project P."""
    return harness.new_cgroup(project="P")


@pytest.fixture
def q(agent):
    return harness.new_cgroup(project="Q")


@pytest.fixture
def mounts():
    """Mounts something, and unmounts it after the test."""
    points = []

    def mount(arguments, point):
        harness.sh(f"test -e {point} || mkdir -p {point}; mount {arguments} {point}")
        points.append(point)

    yield mount
    for point in reversed(points):
        harness.sh(f"umount -l {point}")


@pytest.fixture(params=["agent", "agentless"])
def run(request, agent):
    """`bulkhead run`, which finds the agent or does not."""
    hpc.make_site()
    return hpc.Launcher(agent.config, request.param == "agent")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The core has what depends most on the kernel and needs only one start of the agent."""
    for item in items:
        is_table = item.name.startswith(("test_operations[ext4", "test_operations[nfs"))
        if is_table or item.path.stem in CORE:
            item.add_marker("core")
    # It has an agent of its own, and would stand between two files that share one.
    items.sort(key=lambda item: item.path.stem != "test_containers")
