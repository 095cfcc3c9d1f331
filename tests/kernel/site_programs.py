"""Real programs in a sandbox on NFS, and beside the agent. Slow, so `scripts/test sites` runs it."""

import http.server
import json
import subprocess
import threading
from urllib.parse import quote

import pytest

from harness import REPOSITORY, USER, WORK, attempt, bulkhead, eventually, get, outcome, read, sh, succeeds
from hpc import HPC
from site_layout import SCRATCH, SECRET

PROGRAMS = {
    "bash": "diff <(echo a | tr a b) <(echo b) && echo done > /dev/stdout",
    "git": "git init -q; date > f; git add f; git -c user.name=n -c user.email=e commit -qm m; git gc -q; echo done",
    "make": """echo 'int puts(const char *); int main() { return !puts("done"); }' > m.c; make -s CC=gcc m; ./m""",
    "tar": "mkdir -p a/b c; echo done > a/b/f; ln -s b a/l; tar czf t.tgz a; tar xzpf t.tgz -C c; cat c/a/l/f",
    "python": """python3 -m venv --without-pip v
                 v/bin/python -c 'import multiprocessing as m; print(*m.Pool(2).map(str, ["done"]))'""",
    "mpi": """mpirun --oversubscribe -n 2 python3 -c 'from mpi4py.MPI import COMM_WORLD as w
if w.allreduce(w.rank + 1) == 3 and not w.rank: print("done")'""",
}
POLICY = {"filesystem_policy": {"include": ["system", "mpi"], "read_write": [HPC / "workspace", "/tmp"]},
          "landlock": {"compatibility": "hard_requirement"},
          "process": {"run_as_user": "sandbox", "run_as_group": "sandbox"}}


@pytest.mark.parametrize("name", PROGRAMS)
def test_works_unchanged(run, name):
    script = f"export HOME=$(mktemp -d {HPC}/workspace/XXXXXX); cd; {PROGRAMS[name]}"
    # As the sandbox user's own pipe, which it may open again.
    assert succeeds(run("--", "bash", "-ec", f"({script}) | cat", policy=POLICY)) == "done\n"


@pytest.mark.parametrize("command", [["gcc", "-o", "main", "main.c"], ["python3", "script.py"]], ids=lambda c: c[0])
def test_a_learned_policy_causes_no_denial(agent, command):
    top = SCRATCH / command[0]
    sh(f"""mkdir -p {top}/results {top}/package; cd {top}; chmod 1777 /tmp; echo 'int main() {{}}' > main.c
           echo 'import json, tempfile; VALUE = json.dumps(tempfile.TemporaryFile().write(b"x"))' > package/module.py
           echo 'from package.module import *; open("results/out", "w").write(VALUE)' > script.py; chown -R {USER} .""")
    policy = succeeds(bulkhead("learn", "--", *command, cwd=top, user=USER))
    assert policy.count("\n") < 25
    (WORK / "learned.yaml").write_text(policy)
    agent.denials()
    succeeds(bulkhead("run", "--policy", WORK / "learned.yaml", "--", *command, cwd=top, user=USER))
    assert agent.summary() == []


def test_prometheus_scrapes_the_agent_and_raises_the_alert(agent, p):
    subprocess.run(["promtool", "check", "metrics"], input=get("/metrics")[1], text=True, check=True)
    (WORK / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [f"{REPOSITORY}/deploy/prometheus/alerts.yml"],
        "scrape_configs": [{"job_name": "bulkhead", "static_configs": [
            {"targets": ["127.0.0.1:9464", "127.0.0.1:9465", "127.0.0.1:9466"]}]}]}))

    class StalledNode(http.server.BaseHTTPRequestHandler):
        """At the third address. The second stands for a dead agent."""

        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'bulkhead_enforcing 1\nbulkhead_storage_stalled{mount="/data"} 1\n')

    stalled = http.server.HTTPServer(("127.0.0.1", 9466), StalledNode)
    threading.Thread(target=stalled.serve_forever, daemon=True).start()

    def query(expression):
        status, body = get(f"/api/v1/query?query={quote(expression)}", 9090)
        return json.loads(body)["data"]["result"] if status == 200 else []

    with subprocess.Popen(["prometheus", f"--config.file={WORK}/prometheus.yml", f"--storage.tsdb.path={WORK}/tsdb",
                           "--web.listen-address=127.0.0.1:9090"], stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: outcome(query, "up") == "ok" and len(query("up")) == 3)
            firing = 'ALERTS{alertstate="firing"}'
            assert query(firing) == []
            assert attempt(p, read, SECRET) == "ENOENT"
            assert [[each["metric"][key] for key in ("alertname", "project", "severity")]
                    for each in eventually(lambda: query(firing))] == [["BulkheadCrossProjectDenial", "P", "info"]]
            assert 0 < float(query("bulkhead_store_bytes / bulkhead_store_capacity_bytes")[0]["value"][1]) < 0.1
            shown = {}
            for panel in json.loads(read(REPOSITORY / "deploy/prometheus/dashboard.json"))["panels"]:
                for target in panel["targets"]:
                    expression = target["expr"].replace("$__rate_interval", "5m").replace("$node", ".*")
                    assert get(f"/api/v1/query?query={quote(expression)}", 9090)[0] == 200, expression
                    shown[panel["title"]] = expression
            assert query(shown["Nodes that are down or not enforcing"])[0]["value"][1] == "1"
            assert query(shown["Mounts that are stalled"])[0]["value"][1] == "1"
        finally:
            server.kill()
            stalled.shutdown()
    agent.denials()
