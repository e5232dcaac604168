# shellcheck shell=bash
# Pods and containers as a kubelet and a runtime would make them, under $driver. Pods and
# containers are numbers; sourced on the node.

: "${driver:?}"
if [ "$driver" = systemd ]; then root=/sys/fs/cgroup/staged.slice; else root=/sys/fs/cgroup/staged.mount; fi

uid() { printf '00000000-0000-0000-0000-%012d' "$1"; }
id_of() { printf '%064d' "$1"; }
slice() { echo "staged-kubepods-pod00000000_0000_0000_0000_$(printf %012d "$1").slice"; }
make_parent() { mkdir "$1" && echo '+cpu +memory +pids' >"$1/cgroup.subtree_control"; }

pod_dir() {
    if [ "$driver" = systemd ]; then echo "$root/staged-kubepods.slice/$(slice "$1")"; else echo "$root/kubepods/pod$(uid "$1")"; fi
}

make_stage() {
    if [ "$driver" = systemd ]; then
        systemctl set-property --runtime staged-kubepods.slice MemoryMax=96M
        systemctl start staged-kubepods.slice
    else
        make_parent "$root" && make_parent "$root/kubepods"
        echo 96M >"$root/kubepods/memory.max"
    fi
}

clear_stage() {
    systemctl kill -s KILL staged-agent 2>/dev/null || true
    systemctl stop staged-agent staged.slice 2>/dev/null || true
    [ -d "$root" ] || return 0
    echo 1 >"$root/cgroup.kill"
    until grep -q 'populated 0' "$root/cgroup.events"; do sleep 0.2; done
    find "$root" -depth -type d -exec rmdir {} +
}

# start_agent [PROPERTY…] [-- FLAG…]: as an unprivileged user, with its incident lines in /tmp/staged.out
start_agent() {
    local properties=()
    while [ $# -gt 0 ] && [ "$1" != -- ]; do properties+=(-p "$1"); shift; done
    systemd-run -q --collect -u staged-agent --uid nobody "${properties[@]}" \
        -p StandardOutput=truncate:/tmp/staged.out -p StandardError=truncate:/tmp/staged.log \
        /opt/staged/cgsight --cgroup-root "$root" --listen 127.0.0.1:9754 --cpu-budget 1 "${@:2}"
    for _ in $(seq 300); do curl -sf -o /dev/null http://127.0.0.1:9754/readyz && return; sleep 0.2; done
    return 1
}

# make_pod POD MEMORY_MAX
make_pod() {
    if [ "$driver" = systemd ]; then
        systemctl set-property --runtime "$(slice "$1")" MemoryMax="${2/max/infinity}"
        systemctl start "$(slice "$1")"
    else
        make_parent "$(pod_dir "$1")"
        echo "$2" >"$(pod_dir "$1")/memory.max"
    fi
}

# run POD CONTAINER MEMORY_MAX SCRIPT: returns when the container has ended. Its cgroup goes at once.
run() {
    local dir
    dir=$(pod_dir "$1")
    if [ "$driver" = systemd ]; then
        dir=$dir/cri-containerd-$(id_of "$2").scope
        CGROUP=$dir systemd-run -q --collect --scope --slice "$(slice "$1")" -u "${dir##*/}" \
            -p Delegate=yes -p MemoryMax="${3/max/infinity}" busybox sh -c "$4" || true
    else
        dir=$dir/$(id_of "$2")
        mkdir "$dir" && echo "$3" >"$dir/memory.max"
        CGROUP=$dir busybox sh -c "echo \$\$ >$dir/cgroup.procs; $4" || true
        until rmdir "$dir" || [ ! -d "$dir" ]; do sleep 0.05; done
    fi </dev/null >/dev/null 2>&1
}

# The same, but it returns once the container runs, and leaves it running.
start() {
    run "$@" </dev/null >/dev/null 2>&1 &
    until grep -qs . "$(pod_dir "$1")"/*"$(id_of "$2")"*/cgroup.procs; do sleep 0.1; done
}
