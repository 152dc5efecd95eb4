package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// cpuShares says which CPUs each side runs on.
type cpuShares struct{ client, servers []int }

// divideCPUs gives the client procs CPUs and the servers the rest, or the last
// one if none is left. It sets GOMAXPROCS to match.
func divideCPUs(procs int) (cpuShares, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return cpuShares{}, err
	}
	var cpus []int
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	if procs < 1 || procs > len(cpus) {
		return cpuShares{}, fmt.Errorf("-procs is %d, want 1 to %d", procs, len(cpus))
	}
	runtime.GOMAXPROCS(procs)
	return cpuShares{client: cpus[:procs], servers: cpus[min(procs, len(cpus)-1):]}, nil
}

// pinProcess confines every thread to cpus. Affinity belongs to a thread, and one
// not yet pinned may start another, so it goes on until a pass finds none to move.
func pinProcess(cpus []int) error {
	var want, has unix.CPUSet
	for _, cpu := range cpus {
		want.Set(cpu)
	}
	for moved := true; moved; {
		moved = false
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return err
		}
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if unix.SchedGetaffinity(id, &has) != nil || has == want {
				continue // ended, or in place
			}
			if err := unix.SchedSetaffinity(id, &want); err != nil {
				return fmt.Errorf("pinning to CPUs %v: %w", cpus, err)
			}
			moved = true
		}
	}
	return nil
}

// processCPU returns the user and system time of this process, without its children.
func processCPU() time.Duration {
	var used unix.Rusage
	unix.Getrusage(unix.RUSAGE_SELF, &used) // fails only on bad arguments
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

func cpuModel() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if match := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); match != nil {
		return string(match[1])
	}
	return "an unnamed CPU"
}
