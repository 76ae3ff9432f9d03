package tcp_test

import (
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/internal/tcp"
)

// connect returns a tuned connection and its far end.
func connect(t *testing.T) (near net.Conn, far *net.TCPConn) {
	port, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer port.Close()
	near, err = net.Dial("tcp", port.Addr().String())
	require.NoError(t, err)
	far, err = port.AcceptTCP()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return tcp.Tune(near), far
}

// tooMuch is more than two sockets hold.
const tooMuch = 64 << 20

func TestMoreThanTheSocketsHoldComesBackWhole(t *testing.T) {
	near, far := connect(t)
	sent := make([]byte, tooMuch)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, err := io.CopyN(far, far, tooMuch)
		assert.NoError(t, err)
		assert.NoError(t, far.Close())
	}()
	go func() {
		n, err := near.Write(sent)
		assert.NoError(t, err)
		assert.Equal(t, tooMuch, n)
	}()
	got, err := io.ReadAll(near)
	require.NoError(t, err)
	assert.Equal(t, sent, got)
}

func TestEmptyBuffersAreNotTheEnd(t *testing.T) {
	near, _ := connect(t)
	for _, transfer := range []func([]byte) (int, error){near.Read, near.Write} {
		n, err := transfer(nil)
		require.NoError(t, err)
		assert.Zero(t, n)
	}
}

func TestADeadlineEndsAWaitAndTellsWhatWasWritten(t *testing.T) {
	near, far := connect(t)
	require.NoError(t, near.SetReadDeadline(time.Now().Add(time.Millisecond)))
	_, err := near.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	go func() {
		_, err := far.Read(make([]byte, 1))
		assert.NoError(t, err)
		assert.NoError(t, near.SetWriteDeadline(time.Now()))
	}()
	written, err := near.Write(make([]byte, tooMuch))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NoError(t, near.Close())
	rest, err := io.Copy(io.Discard, far)
	require.NoError(t, err)
	assert.EqualValues(t, written, 1+rest)
}

func TestAResetAndACloseAreToldAsPackageNetTellsThem(t *testing.T) {
	near, far := connect(t)
	require.NoError(t, far.SetLinger(0))
	require.NoError(t, far.Close())
	_, err := near.Read(make([]byte, 1))
	require.ErrorIs(t, err, syscall.ECONNRESET)
	assert.ErrorAs(t, err, new(*net.OpError))

	require.NoError(t, near.Close())
	_, err = near.Write([]byte("x"))
	assert.ErrorIs(t, err, net.ErrClosed)
}
