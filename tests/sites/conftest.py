import os

import pytest

pytest.register_assert_rewrite("shell", "cluster", "tenants", "slurm", "runtimes")


@pytest.fixture(scope="session", autouse=True)
def guest():
    assert os.path.exists("/run/vm"), "these tests change the machine: run them through scripts/site"
