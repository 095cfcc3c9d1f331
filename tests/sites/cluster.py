"""A one-node Kubernetes cluster on the guest's loopback, with a volume that all pods mount whole."""

import http.client
import json
import os
import ssl
from pathlib import Path

from harness import BUILD, REPOSITORY
from shell import eventually, put, sh

PROGRAMS = Path(os.environ["BULKHEAD_CACHE"], "kubernetes/bin")
CHART = REPOSITORY / "deploy/helm/bulkhead"
AGENT = "--namespace kube-system"
PATIENCE = 900  # seconds; the control plane is emulated
SERVER = http.client.HTTPSConnection("127.0.0.1", 443, context=ssl._create_unverified_context())
os.environ["KUBECONFIG"] = "/etc/kubernetes/config"
os.environ["PATH"] += f":{PROGRAMS}"

KUBECONFIG = {"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
              "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1",
                                                     "insecure-skip-tls-verify": True}}],
              "users": [{"name": "u", "user": {"token": "test"}}]}
# The node's address, the pods' and the services' ranges, the API server's service, and any address.
IPV4 = dict(node="10.0.0.1", pods="10.1.0.0/24", services="10.2.0.0/24", api="10.2.0.1", all="0.0.0.0")
IPV6 = dict(node="fd00::1", pods="fd00:1::/64", services="fd00:2::/112", api="fd00:2::1", all="::")
CONTAINERD = """version = 2
[plugins."io.containerd.nri.v1.nri"]
disable = false
{}
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/box:test"
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = {}
"""
CLIENT = "--kubeconfig=/etc/kubernetes/config --leader-elect=false --secure-port=0"
TLS = "--tls-cert-file=/etc/kubernetes/cert --tls-private-key-file=/etc/kubernetes/key"
SERVERS = {
    "kube-apiserver": f"""--etcd-servers=http://127.0.0.1:2379 --bind-address={{all}} --secure-port=443
        --advertise-address={{node}} --authorization-mode=RBAC --enable-aggregator-routing
        {TLS} --token-auth-file=/etc/kubernetes/tokens --service-cluster-ip-range={{services}} --allow-privileged
        --service-account-key-file=/etc/kubernetes/key --service-account-signing-key-file=/etc/kubernetes/key
        --service-account-issuer=https://guest --enable-priority-and-fairness=false --request-timeout=5m""",
    "kube-controller-manager": f"""{CLIENT} --root-ca-file=/etc/kubernetes/cert --controllers=daemonset-controller,\
deployment-controller,replicaset-controller,serviceaccount-controller,root-ca-certificate-publisher-controller,\
persistentvolume-binder-controller,garbage-collector-controller,endpointslice-controller
        --use-service-account-credentials""",
    "kube-scheduler": CLIENT,
    "kubelet": "--config=/etc/kubernetes/kubelet --kubeconfig=/etc/kubernetes/config --node-ip={node}"}
# Prints the errno of reading each of its arguments.
PROBE = """#!/bin/sh
for path; do
    case $({ true < "$path"; } 2>&1) in
    "") printf 'ok ' ;; *"o such"*) printf 'ENOENT ' ;; *denied) printf 'EACCES ' ;; *) printf 'other ' ;;
    esac
done
echo
"""
P_FILE, Q_FILE, R_FILE = (f"/mnt/sessions/{name}1/data" for name in "pqr")


def project(name):
    return {"roots": [f"/data/sessions/{name}1"],
            "match": {"kubernetes": [{"namespace": "default", "labels": {"project": name}}]},
            "filesystem_policy": {"read_only": ["/data/shared", "/models"], "read_write": ["/scratch"],
                                  "deny": ["/denied", "/**/*.secret"]}}


VALUES = {"image": {"tag": "test", "pullPolicy": "Never"}, "volume": {"hostPath": "/srv/volume"},
          "probeTimeoutSeconds": 60, "gate": {"enabled": True},
          "projects": {"p": project("p"), "q": project("q"),
                       "s": {**project("s"), "shares": [{"path": "/data/sessions/s1/public", "with": ["p"]}]}},
          "agent": {"partitioned": ["/data/sessions"],
                    "exempt": {"kubernetes": [{"namespace": "default", "labels": {"role": "backend"}}]}}}


def prepare():
    put("/etc/kubernetes/config", json.dumps(KUBECONFIG))
    put("/etc/kubernetes/tokens", "test,admin,admin,system:masters\ntenant,tenant,tenant\n")
    put("/tmp/box/bin/probe", PROBE)
    sh(f"""systemctl start containerd
        cd /etc/kubernetes; openssl ecparam -name prime256v1 -genkey -noout -out key
        openssl req -x509 -key key -subj /CN=guest -addext subjectAltName=IP:{IPV4['api']},IP:{IPV6['api']} -out cert
        mkdir -p /srv/volume/{{sessions/{{p,q,r,s}}1{{,/public}},shared,unlisted}} /srv/models /srv/other
        for place in /srv/volume/{{sessions/*,sessions/s1/public,shared,unlisted}} /srv/models /srv/other
        do echo $place > $place/data; done
        chown -R 1000 /srv/*
        cd /tmp/box; cp /usr/bin/busybox bin; chmod 755 bin/probe; chroot . /bin/busybox --install -s /bin
        mkdir -m 1777 tmp volume; touch denied; . {REPOSITORY}/scripts/lib/image.sh
        write_image box:test . ../box.tar '["sleep","inf"]' '{{"/volume":{{}}}}'
        for image in ../box.tar {BUILD}/packages/image.tar; do ctr -n k8s.io images import $image; done""")


def start(driver, nri_settings="", network=IPV4, before_kubelet=lambda: None):
    put("/etc/cni/net.d/0.conf", json.dumps({"cniVersion": "1.0.0", "name": "pods", "type": "ptp", "ipam": {
        "type": "host-local", "subnet": network["pods"], "routes": [{"dst": network["services"]}],
        "dataDir": "/run/cni-addresses"}}))
    sh("for address in {node} {api}; do ip address replace $address dev lo; done".format(**network))  # for no proxy
    put("/etc/containerd/config.toml", CONTAINERD.format(nri_settings, json.dumps(driver == "systemd")))
    put("/etc/kubernetes/kubelet", json.dumps({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "cgroupDriver": driver,
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"}, "tlsCertFile": "/etc/kubernetes/cert",
        "tlsPrivateKeyFile": "/etc/kubernetes/key", "runtimeRequestTimeout": "10m", "syncFrequency": "15s",
        "resolvConf": "", "makeIPTablesUtilChains": False, "localStorageCapacityIsolation": False}))
    put("/etc/systemd/system/cri-containerd-.scope.d/stop.conf", "[Scope]\nTimeoutStopSec=1\n")  # for a quick reboot
    put("/etc/default/etcd", "ETCD_HEARTBEAT_INTERVAL=2000\nETCD_ELECTION_TIMEOUT=10000\n")
    # So that the agent gets its turn within NRI's two seconds, as on a node that is not also the control plane.
    sh("systemctl set-property --runtime control.slice CPUWeight=20")
    sh("systemctl restart containerd; systemctl start etcd")
    for name, flags in SERVERS.items():
        if name == "kubelet":
            before_kubelet()
        sh(f"systemd-run --unit {name} --slice control -p Restart=always -E GOGC=400 {PROGRAMS}/{name} "
           + " ".join(flags.format(**network).split())
           + " --disable-admission-plugins=TaintNodesByCondition" * (name == "kube-apiserver"))
        eventually(lambda: api("namespaces/default").get("kind") == "Namespace", PATIENCE)
    eventually(lambda: api("namespaces/default/serviceaccounts/default").get("kind") == "ServiceAccount", PATIENCE)


def api(path, method="GET", body=None, user="test"):
    """Over one connection, which spares the emulated guest a start of kubectl and a handshake."""
    was_open = SERVER.sock is not None
    try:
        SERVER.request(method, path if path[0] == "/" else f"/api/v1/{path}", body and json.dumps(body), {
            "Authorization": f"Bearer {user}",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"})
        response = SERVER.getresponse()
    except OSError:
        SERVER.close()
        return api(path, method, body, user) if was_open else {}  # the server closes a connection that is idle
    text = response.read().decode()
    return json.loads(text) if response.getheader("Content-Type") == "application/json" else text


def helm(values, flags="--install"):
    """In emulation, the API server may time out while it first compiles the admission policy."""
    command = f"helm upgrade bulkhead {CHART} {AGENT} {flags} -f - --timeout 10m"
    sh(f"cat > /tmp/values; {command} < /tmp/values || {command} < /tmp/values", input=json.dumps(values))


def agent_pod(other_than=None):
    """Waits until one is ready, and returns its name."""
    def ready():
        pods = api("namespaces/kube-system/pods?labelSelector=app.kubernetes.io/component=agent")["items"]
        return [each["metadata"]["name"] for each in pods if is_ready(each) and each["metadata"]["name"] != other_than]

    return eventually(ready, PATIENCE)[0]


def has_no_agent():
    return not api("namespaces/kube-system/pods?labelSelector=app.kubernetes.io/component=agent")["items"]


def is_ready(pod):
    return "deletionTimestamp" not in pod["metadata"] and any(
        each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", []))


def container(name, script, mounts=(), **more):
    return {"name": name, "image": "box:test", "imagePullPolicy": "Never", "command": ["sh", "-c", script],
            "volumeMounts": [{"name": "shared", "mountPath": "/mnt"}, *mounts], **more}


def template(name, labels, containers, volumes=(), **more):
    return {"metadata": {"name": name, "labels": labels}, "spec": {
        "securityContext": {"runAsUser": 1000}, "terminationGracePeriodSeconds": 1, "containers": containers,
        "volumes": [{"name": "shared", "hostPath": {"path": "/srv/volume"}}, *volumes], **more}}


def create(*arguments, namespace="default", **more):
    made = api(f"namespaces/{namespace}/pods", "POST", template(*arguments, **more))
    assert made["kind"] == "Pod", made


def pod(name):
    return api(f"namespaces/default/pods/{name}")


def log(name, of="main", lines=1):
    """Waits for the container's first lines."""
    def read():
        text = api(f"namespaces/default/pods/{name}/log?container={of}")
        return isinstance(text, str) and text.count("\n") >= lines and text.splitlines()

    return [line.strip() for line in eventually(read, PATIENCE)]


def execute(name, script):
    return sh(f"kubectl exec -i {name} -c main -- sh", input=script).strip()
