//go:build linux && !race

package tcp_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fxmq/fxmq/broker/internal/tcp"
)

func TestAConnectionWithinTheMachineIsNotPaced(t *testing.T) {
	_, far := connect(t)
	tcp.Tune(far)
	socket, err := far.SyscallConn()
	require.NoError(t, err)
	require.NoError(t, socket.Control(func(fd uintptr) {
		name, err := unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION)
		assert.NoError(t, err)
		assert.Equal(t, "reno", name)
	}))
}

func TestOtherConnectionsAreLeftAlone(t *testing.T) {
	pipe, _ := net.Pipe()
	assert.Same(t, pipe, tcp.Tune(pipe))
}
