package main

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"
)

const (
	// The machine is quiet once its processors have idled for nine tenths of a quietPeriod.
	quietPeriod = 300 * time.Millisecond
	// longestSettling ends the wait on a machine that has other work.
	longestSettling = 5 * time.Second
)

// settle keeps a trial from paying for the one before, whose broker may still be deleting its topic or have left it unflushed.
func settle() error {
	defer syscall.Sync()
	for deadline := time.Now().Add(longestSettling); time.Now().Before(deadline); {
		before, err := idleTime()
		if err != nil {
			return err
		}
		time.Sleep(quietPeriod)
		if after, err := idleTime(); err != nil || after-before >= 0.9*quietPeriod.Seconds()*float64(runtime.NumCPU()) {
			return err
		}
	}
	return nil
}

// idleTime is that of all processors together, in seconds; see proc_uptime(5).
func idleTime() (idle float64, _ error) {
	text, err := os.ReadFile("/proc/uptime")
	if err == nil {
		_, err = fmt.Sscan(string(text), new(float64), &idle)
	}
	return idle, err
}
