# shellcheck shell=sh
# For the guest's shell: it stands in for the kubelet and the API server, and the kernel does the rest.

: "${node:?}"
kubepods=/sys/fs/cgroup/kubepods
tier=$kubepods/burstable
now() { date -u +%FT%TZ; }
digest() { echo "$1" | sha256sum | cut -c1-64; }
inside() { sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$@" >/dev/null 2>&1 & }
group() { mkdir "$1" && echo '+cpu +cpuset +memory +io +pids' >"$1/cgroup.subtree_control"; }
weight() { echo $((1 + ($1 * 1024 / 1000 - 2) * 9999 / 262142)); }

limit() {
    weight "$cpu_request" >"$1/cpu.weight"
    [ "$cpu_limit" = - ] || echo "$((cpu_limit * 100)) 100000" >"$1/cpu.max"
    echo "${memory_limit}M" >"$1/memory.max"
}

# The pod's containers, as in its spec. Set $tag and $variables before `pod` to change them.
containers() {
    limits="\"memory\": \"${memory_limit}Mi\""
    [ "$cpu_limit" = - ] || limits="$limits, \"cpu\": \"${cpu_limit}m\""
    cat <<CONTAINERS
[{"name": "$container", "image": "registry.example/${name%%-*}:${tag:-1}", "env": [${variables:-}],
  "resources": {"requests": {"cpu": "${cpu_request}m", "memory": "${memory_request}Mi"}, "limits": {$limits}}}]
CONTAINERS
}

# keep FILE: replaces it in one step with the input.
keep() { cat >"$1.$name" && mv "$1.$name" "$1"; }

# report STATE LAST_STATE READY: the pod as the API server would give it.
report() {
    case $owner in
    ReplicaSet) parent=${name%-*} ;;
    *) parent=${name%%-*} ;;
    esac
    keep "/tmp/$name.pod" <<POD
{"kind": "Pod", "metadata": {"namespace": "$namespace", "name": "$name", "uid": "$uid",
  "creationTimestamp": "$created", "labels": {"pod-template-hash": "${parent##*-}"},
  "ownerReferences": [{"apiVersion": "v1", "kind": "$owner", "name": "$parent", "uid": "$parent", "controller": true}]},
 "spec": {"nodeName": "$node", "containers": $(containers)},
 "status": {"phase": "Running", "qosClass": "Burstable", "containerStatuses": [{"name": "$container", "ready": $3,
  "restartCount": $restarts, "containerID": "containerd://${app##*/}", "state": $1, "lastState": $2}]}}
POD
    cat /tmp/*.pod | keep /tmp/pods.json
}

# run LAST_STATE: a new container, in $app.
run() {
    app=$pod/$(digest "$name $restarts")
    mkdir "$app"
    limit "$app"
    echo 1 >"$app/memory.oom.group"
    started=$(now)
    report "{\"running\": {\"startedAt\": \"$started\"}}" "$1" true
}

# pod NAMESPACE OWNER NAME CONTAINER CPUS CPU_REQUEST CPU_LIMIT MEMORY_REQUEST MEMORY_LIMIT, in m and Mi
pod() {
    namespace=$1 owner=$2 name=$3 container=$4 cpu_request=$6 cpu_limit=$7 memory_request=$8 memory_limit=$9
    uid=$(digest "$name" | sed -E 's/(.{8})(.{4})(.{4})(.{4})(.{12}).*/\1-\2-\3-\4-\5/')
    pod=$tier/pod$uid created=$(now) restarts=0
    group "$pod"
    limit "$pod"
    echo "$5" >"$pod/cpuset.cpus"
    run '{}'
}

# deployment REVISION REPLICAS: the owners of the last pod.
deployment() {
    hash=${parent##*-}
    template="\"template\": {\"metadata\": {\"labels\": {\"pod-template-hash\": \"$hash\"}}, \"spec\": {\"containers\": $(containers)}}"
    about="\"namespace\": \"$namespace\", \"creationTimestamp\": \"$created\",
        \"annotations\": {\"deployment.kubernetes.io/revision\": \"$1\"}"
    keep "/tmp/$parent.owner" <<OWNER
{"kind": "ReplicaSet", "metadata": {"name": "$parent", "uid": "$parent", $about, "labels": {"pod-template-hash": "$hash"},
  "ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "${parent%-*}", "uid": "${parent%-*}", "controller": true}]},
 "spec": {$template}}
OWNER
    keep "/tmp/${parent%-*}.owner" <<OWNER
{"kind": "Deployment", "metadata": {"name": "${parent%-*}", "uid": "${parent%-*}", $about}, "spec": {"replicas": $2, $template},
 "status": {"replicas": $2}}
OWNER
}

# always BACK_OFF_SECONDS COMMAND…: runs it in the last pod, and again whenever it ends.
always() {
    back_off=$1
    shift
    while true; do
        inside "$app" "$@"
        wait $!
        code=$? reason=Error
        grep -q '^oom_kill 0' "$app/memory.events" || reason=OOMKilled
        ended="{\"terminated\": {\"reason\": \"$reason\", \"exitCode\": $code, \"containerID\": \"containerd://${app##*/}\",
            \"startedAt\": \"$started\", \"finishedAt\": \"$(now)\"}}"
        sleep 0.5
        rmdir "$app"
        report '{"waiting": {"reason": "CrashLoopBackOff"}}' "$ended" false
        sleep "$back_off"
        restarts=$((restarts + 1))
        run "$ended"
    done &
}

# start_node MIB: the pods may have that much together, and 100 MiB less is allocatable.
start_node() {
    # The kernel is busy for a while after it boots.
    sleep 5
    group $kubepods
    group $tier
    echo "$1M" >$kubepods/memory.max
    memory=$(awk '/MemTotal/ { print $2 }' /proc/meminfo) cpus=$(nproc)
    cat >/tmp/node.json <<NODE
{"kind": "Node", "metadata": {"name": "$node"}, "status": {"nodeInfo": {"kubeletVersion": "v1.34.3"},
 "capacity": {"cpu": "$cpus", "memory": "${memory}Ki"}, "allocatable": {"cpu": "$((cpus * 1000 - 500))m", "memory": "$(($1 - 100))Mi"}}}
NODE
}

start_agent() { cgsight --pods-file /tmp/pods.json --node-file /tmp/node.json --cpu-budget 1 >/dev/null & }

# save NAME: what the agent holds, and what `kubectl get -o json` would give.
save() {
    cgsight record --agent http://127.0.0.1:9753 "/out/$1.cgsight"
    items=$(for file in /tmp/*.pod /tmp/*.owner; do [ ! -f "$file" ] || { tr -d '\n' <"$file" && echo; }; done | paste -sd,)
    echo "{\"kind\": \"List\", \"items\": [$items]}" | gzip -9 >"/out/$1.json.gz"
}
