package faults

import (
	"fmt"
	"math"
	"os"
	"runtime"

	"github.com/prometheus/procfs"
)

// sample is what one process holds at one moment.
type sample struct {
	Seconds    float64 `json:"seconds"`
	HeapKiB    int     `json:"heap_kib"`
	RSSKiB     int     `json:"rss_kib"`
	Goroutines int     `json:"goroutines"`
	Files      int     `json:"file_descriptors"`
	CPUSeconds float64 `json:"cpu_seconds"`
}

// takeSample measures this process, and leaves the time for its parent to fill in.
func takeSample() (sample, error) {
	process, err := procfs.NewProc(os.Getpid())
	if err != nil {
		return sample{}, fmt.Errorf("the soak needs Linux's /proc: %w", err)
	}
	stat, err := process.Stat()
	if err != nil {
		return sample{}, err
	}
	files, err := process.FileDescriptorsLen()
	if err != nil {
		return sample{}, err
	}
	runtime.GC()
	runtime.GC() // The second one empties the pools.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return sample{HeapKiB: int(memory.HeapAlloc >> 10), RSSKiB: stat.ResidentMemory() >> 10,
		Goroutines: runtime.NumGoroutine(), Files: files, CPUSeconds: math.Round(stat.CPUTime()*100) / 100}, nil
}
