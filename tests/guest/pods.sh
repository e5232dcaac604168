# shellcheck shell=sh
# For the guest's shell: the cgroups that a kubelet would make for two pods, and an agent beside them.

tier=/sys/fs/cgroup/kubepods/burstable
pod=$tier/pod00000000-0000-0000-0000-000000000001
other_pod=$tier/pod00000000-0000-0000-0000-000000000002
id() { printf '%064d' 0 | tr 0 "$1"; }
app=$pod/$(id 1) neighbour=$other_pod/$(id 2) sidecar=$pod/$(id 3)
agent=http://127.0.0.1:9753

# inside CGROUP COMMAND…, in the background
inside() { sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$@" >/dev/null 2>&1 & }

# start CONTAINER_CPU_MAX POD_CPU_MAX PODS_JSON
start() {
    for parent in "${tier%/*}" "$tier" "$pod" "$other_pod"; do
        mkdir -p "$parent"
        echo '+cpu +cpuset +memory +io +pids' >"$parent/cgroup.subtree_control"
    done
    for container in "$app" "$neighbour" "$sidecar"; do
        mkdir "$container"
        inside "$container" sleep 100000
    done
    echo "$1" >"$app/cpu.max"
    echo "$2" >"$pod/cpu.max"
    echo "$3" >/tmp/pods.json
    cgsight --pods-file /tmp/pods.json >/tmp/agent.log 2>&1 &
    agent_id=$!
    until wget -qO/dev/null $agent/readyz 2>/dev/null; do sleep 0.2; done
    sleep 1
}

explain() { cgsight explain app --agent $agent -o json; }

# serve THREADS ARRIVALS REQUESTS WORK_MS SECONDS: asks the agent just after the last arrival, when
# a backlog is still there and the asking delays no other request.
serve() {
    service "$app" "$@" &
    service_id=$!
    sleep "$5.8"
    wget -qO/tmp/causes "$agent/api/v1/causes?container=app&window=$5s"
    wget -qO/tmp/metrics $agent/metrics
    explain >/tmp/explanation
    wait $service_id
}

stop() {
    kill "$agent_id"
    echo 1 >"$tier/cgroup.kill"
    wait
    while grep -q 'populated 1' "$tier/cgroup.events"; do sleep 0.1; done
    rmdir "$app" "$neighbour" "$sidecar" "$pod" "$other_pod"
}

# The kernel is busy for a while after it boots.
sleep 5
