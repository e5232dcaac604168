# shellcheck shell=sh
# For the guest's shell: troubles that the lab cannot stage, which tests/lab/record-stalls runs.

# As long as the names that EKS gives.
node=ip-192-168-143-201.ap-southeast-2.compute.internal
# shellcheck source=tests/guest/kubelet.sh
. /bin/kubelet.sh
long=aws-load-balancer-controller-certificate-renewal-7d9f8b6c4-h2x9k

start_node 300
mkswap /dev/nvme0n1 >/dev/null
swapon /dev/nvme0n1
pod stalls ReplicaSet $long app 0-3 100 500 32 64
inside "$app" heap 8 0
start_agent
agent=$!
sleep 10

echo '100000 100000' | tee "$pod/cpu.max" >"$app/cpu.max"
cpu_limit=1000
report "{\"running\": {\"startedAt\": \"$started\"}}" '{}' true
sleep 10
kill -STOP $agent
sleep 20
kill -CONT $agent
sleep 5

pod stalls ReplicaSet high-5c6b7f9d8-4jt7m app 0 100 - 16 64
echo 24M >"$app/memory.high"
echo 0 >"$app/memory.swap.max"
inside "$app" heap 48 0
pod stalls ReplicaSet io-5c6b7f9d8-4jt7m app 1 100 - 32 64
echo "$(cat /sys/block/nvme0n1/dev) riops=50" >"$app/io.max"
inside "$app" dd if=/dev/nvme0n1 of=/dev/null bs=4k iflag=direct
pod stalls ReplicaSet reclaim-5c6b7f9d8-4jt7m app 2 100 - 16 24
inside "$app" dd if=/dev/zero of=/dev/null bs=48M
sleep 20

pod stalls ReplicaSet greedy-5c6b7f9d8-4jt7m app 3 100 - 64 290
inside "$app" heap 170 0
sleep 20
save evicting
