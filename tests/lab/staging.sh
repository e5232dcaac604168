# shellcheck shell=bash
# What the scripts that stage and record incidents share. They set $namespace, and pass on their arguments.

: "${namespace:?}"
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
binary=${1:-$here/../../target/lab/cgsight} lab=$here/lab out=$here/../fixtures/on-call
dir=${LAB_DIR:-/var/tmp/cgsight-lab}
export KUBECONFIG=$dir/run/kubeconfig PATH=$dir/k8s/bin:$PATH
kubepods=/sys/fs/cgroup/kubepods.slice

kube() { kubectl -n "$namespace" "$@"; }
# Its status is 1 whenever it finds trouble.
explain() { "$binary" explain -n "$namespace" "$@" || [ $? = 1 ]; }

# await WORDS ARGUMENT…: until `explain` says them.
await() {
    local deadline=$((SECONDS + 400))
    until [[ $(explain "${@:2}" 2>&1) == *"$1"* ]]; do
        [ $SECONDS -lt $deadline ] || { explain "${@:2}"; echo "${0##*/}: no '$1'" >&2; exit 1; }
        sleep 5
    done
}

# The cgroup of a pod's first container.
cgroup_of() {
    local id
    id=$(kube get pod "$1" -o jsonpath='{.status.containerStatuses[0].containerID}')
    "$lab" ssh "find $kubepods -name '*${id#*//}*'"
}

# As a kubelet with singleProcessOOMKill leaves it.
kill_singly() { "$lab" ssh "echo 0 >$(cgroup_of "$1")/memory.oom.group"; }

# take MIB SECONDS ARGUMENT…: a new process in that container holds so much memory for so long.
take() { kube exec "${@:3}" -- sh -c "(sleep 2; dd if=/dev/zero bs=${1}M count=1 | sleep $2) >/dev/null 2>&1 &"; }

save() {
    kube get pods,events -o json | gzip -9 >"$out/$1.json.gz"
    "$binary" record --force "$out/$1.cgsight"
}

mkdir -p "$out"
kubectl create namespace "$namespace"
until kube get serviceaccount default; do sleep 2; done
