package driver

import (
	"context"
	"sync/atomic"
)

// NotifyByPull is [Reader.Notify] for a reader that can wait only in a pull, and so on a goroutine.
func NotifyByPull(r Reader, request PullRequest, ready func(error)) (stop func() bool) {
	ctx, cancel := context.WithCancel(context.Background())
	var ended atomic.Bool
	end := func() bool {
		defer cancel()
		return ended.CompareAndSwap(false, true)
	}
	request.Wait, request.MaxMessages = true, 0
	go func() {
		if _, err := r.Pull(ctx, request); end() {
			ready(err)
		}
	}()
	return end
}
