// See ../../../README.md for what a request does.
package main

import (
	"fmt"
	"log"
	"math/rand"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"time"
)

const chunkKiB = 16

var (
	lock         sync.Mutex
	live, leaked [][]byte
	garbage      []byte
	sink         int
)

func pause()

func chunk() []byte {
	made := make([]byte, chunkKiB<<10)
	for i := 0; i < len(made); i += 4096 {
		made[i] = 1
	}
	return made
}

func spin(left time.Duration) {
	for last := time.Now(); left > 0; {
		for i := range 400 {
			sink += i
		}
		pause()
		now := time.Now()
		if step := now.Sub(last); step < 2*time.Millisecond {
			left -= step
		}
		last = now
	}
}

// Under the names that client_golang gives them.
func metrics(w http.ResponseWriter) {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	fmt.Fprintln(w, "go_memstats_heap_alloc_bytes", stats.HeapAlloc)
	fmt.Fprintln(w, "go_memstats_sys_bytes", stats.Sys)
	fmt.Fprintln(w, "go_gc_gomemlimit_bytes", debug.SetMemoryLimit(-1))
	fmt.Fprintln(w, "collections_total", stats.NumGC)
}

func serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/metrics" {
		metrics(w)
		return
	}
	var ms, waste, churn, leak int
	fmt.Sscanf(r.URL.Path, "/%d/%d/%d/%d", &ms, &waste, &churn, &leak)
	spin(time.Duration(ms) * time.Millisecond)
	lock.Lock()
	defer lock.Unlock()
	for range waste / chunkKiB {
		garbage = chunk()
	}
	for range churn / chunkKiB {
		live[rand.Intn(len(live))] = chunk()
	}
	for range leak / chunkKiB {
		leaked = append(leaked, chunk())
	}
	w.WriteHeader(http.StatusNoContent)
}

func main() {
	fmt.Println(runtime.Version(), "GOMAXPROCS", runtime.GOMAXPROCS(0))
	mib, _ := strconv.Atoi(os.Getenv("LIVE_MIB"))
	for range mib * 1024 / chunkKiB {
		live = append(live, chunk())
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), http.HandlerFunc(serve)))
}
