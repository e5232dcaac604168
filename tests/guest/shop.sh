# shellcheck shell=sh
# For the guest's shell: the small shop of the demo, which tests/lab/record-demo runs.

node=worker-1
# shellcheck source=tests/guest/kubelet.sh
. /bin/kubelet.sh
# It ends half a minute after the fourth kill of thumbnails.
seconds=436

# serve MIB THREADS ARRIVALS REQUESTS WORK_MS
serve() {
    inside "$app" heap "$1" 0
    service "$app" "$2" "$3" "$4" "$5" $((seconds + 60)) >/dev/null &
}

tar -C /tmp -xf /bin/java.tar
start_node 3300

# A pool that is throttled at a third of its limit.
pod shop ReplicaSet checkout-7d9f8b6c4-h2x9k api 0-7 250 500 128 256 && serve 96 16 2.0 8 10
pod shop ReplicaSet checkout-7d9f8b6c4-q8w4z api 0-7 250 500 128 256 && serve 91 16 1.6 8 10
# Healthy, one of them with its memory full of page cache.
pod shop ReplicaSet web-5c6b7f9d8-4jt7m nginx 0-7 100 1000 64 128 && serve 22 4 8 1 5
pod shop ReplicaSet web-5c6b7f9d8-vn2rp nginx 0-7 100 1000 64 128 && serve 24 4 7 1 5
pod shop StatefulSet orders-0 postgres 0-7 500 - 256 256 && serve 48 4 3 1 10
inside "$app" sh -c 'exec </dev/nvme0n1; dd of=/dev/null bs=1M count=170; exec sleep 9999'
# A leak.
pod shop ReplicaSet cart-6f4d8c7b5-m5c8d app 0-7 100 - 256 512 && serve 0 2 3 1 8
inside "$app" heap 110 780
# A service and a batch job that are left the same two CPUs.
pod shop ReplicaSet search-84b5d6f7c-z7k2w app 8-9 50 - 192 384 && serve 140 2 12 1 50
pod analytics Job reindex-b6x4t worker 8-9 2000 - 256 512 && serve 210 2 17 1 100
# A JVM with default flags, which caches more than the quarter of its limit that is its heap.
variables='{"name": "JAVA_TOOL_OPTIONS", "value": "-XX:+ExitOnOutOfMemoryError"}'
pod shop ReplicaSet billing-66d9c5f7b-w7r4d app 0-7 100 - 384 512 && deployment 1 1
always 10 env PORT=8080 LIVE_MIB=60 /tmp/java/bin/java -Xint -XX:+ExitOnOutOfMemoryError -cp /tmp/java App
while sleep 2; do wget -qO- http://127.0.0.1:8080/0/0/0/832; done 2>/dev/null &
# A release that loads more than the one before, under the same limit.
variables='{"name": "CACHE_MIB", "value": "40"}'
pod shop ReplicaSet payments-7c5d8b9f6-k2v8n app 0-7 100 - 96 128 && serve 44 2 2 1 5
pod shop ReplicaSet payments-7c5d8b9f6-t6j3q app 0-7 100 - 96 128 && serve 46 2 2 1 5
deployment 1 2
(
    sleep 230
    tag=2 variables='{"name": "CACHE_MIB", "value": "160"}'
    pod shop ReplicaSet payments-58f6b4d7c-x9c5m app 0-7 100 - 96 128 && deployment 2 2
    always 30 heap 44 0 160
) &
variables=
# Every eighth image is too large for its limit.
pod shop ReplicaSet thumbnails-59c7d4b8f-p9g6s resizer 0-7 100 - 64 128
always 5 heap 34 0 28 45 22 61 37 52 30 150

sleep 6
start_agent
sleep $seconds
save demo
