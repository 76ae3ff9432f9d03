package rocketmq5_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker"
	"github.com/fxmq/fxmq/broker/clustertest"
	"github.com/fxmq/fxmq/broker/grpcserver"
	"github.com/fxmq/fxmq/broker/internal/rocketmq5/schema"
)

const patience = time.Minute

func withPort() broker.Config {
	return broker.Config{GRPC: broker.GRPC{Listen: "0", Protocol: grpcserver.Protocol()}, Logger: quiet}
}

func open(t *testing.T, config broker.Config) *broker.Broker {
	config.Store.Dir = t.TempDir()
	b := got(broker.Open(config))
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	return b
}

func plain(t *testing.T, b *broker.Broker) *client {
	address := b.GRPCAddr()
	return newClient(t, func() (net.Conn, error) { return net.Dial("tcp", address) })
}

func secured(t *testing.T, b *broker.Broker, config *tls.Config) *client {
	config.NextProtos = []string{"h2"}
	return newClient(t, func() (net.Conn, error) {
		conn, err := tls.Dial("tcp", b.GRPCAddr(), config)
		if err == nil {
			assert.Equal(t, "h2", conn.ConnectionState().NegotiatedProtocol)
		}
		return struct{ net.Conn }{conn}, err
	})
}

func (c *client) beat() error { return c.try("Heartbeat", frame(nil), new(schema.Failure)) }

func TestOnePortTakesPlainConnectionsAndTLS(t *testing.T) {
	b := open(t, withPort())
	secured(t, b, &tls.Config{InsecureSkipVerify: true}).send(message("a"))
	plain(t, b).one("a", 1)
}

func TestWithACertificateThePortTakesOnlyTLS(t *testing.T) {
	lender := httptest.NewTLSServer(http.NotFoundHandler())
	lender.Close()
	config, dir, roots := withPort(), t.TempDir(), x509.NewCertPool()
	config.TLS = broker.TLS{CertFile: filepath.Join(dir, "cert"), KeyFile: filepath.Join(dir, "key")}
	key := got(x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey))
	require.NoError(t, os.WriteFile(config.TLS.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	require.NoError(t, os.WriteFile(config.TLS.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), 0o600))
	roots.AddCert(lender.Certificate())
	b := open(t, config)
	require.NoError(t, secured(t, b, &tls.Config{RootCAs: roots}).beat())
	require.Error(t, plain(t, b).beat())
}

func TestThePortHoldsAtMostMaxConnections(t *testing.T) {
	config := withPort()
	config.MaxConnections = 1
	b := open(t, config)
	first, second := plain(t, b), plain(t, b)
	require.NoError(t, first.beat())
	require.Error(t, second.beat())
	require.Eventually(t, func() bool {
		first.transport.CloseIdleConnections()
		return second.beat() == nil
	}, patience, time.Millisecond)
}

// checkEviction is for a port that holds three connections.
func checkEviction(t *testing.T, b *broker.Broker) {
	dials := 0
	user := newClient(t, func() (net.Conn, error) { dials++; return net.Dial("tcp", b.GRPCAddr()) }).as("shop", "shop-secret")
	user.send(message("a"))
	for range 2 {
		requireCode(t, schema.Code_UNAUTHORIZED, plain(t, b).status("SendMessage", sending(message("unsigned"))))
	}
	for range 2 {
		plain(t, b).as("shop", "shop-secret").send(message("b"))
	}
	require.Error(t, plain(t, b).as("shop", "shop-secret").beat())
	user.send(message("c"))
	require.Equal(t, 1, dials)
}

func TestAFullPortClosesAnUnsignedConnectionForANewOne(t *testing.T) {
	config := withPort()
	config.Users, config.MaxConnections = map[string]broker.User{"shop": {Secret: "shop-secret", Admin: true}}, 3
	t.Run("on a single broker", func(t *testing.T) { checkEviction(t, open(t, config)) })
	t.Run("on a cluster's follower", func(t *testing.T) {
		cluster := clustertest.Start(t, config)
		_, followers := cluster.Settle()
		checkEviction(t, cluster.Nodes[followers[0]])
	})
}

func TestThePortIsClosedUntilOpened(t *testing.T) {
	require.Regexp(t, `^127\.0\.0\.1:`, open(t, withPort()).GRPCAddr())
	config := withPort()
	config.GRPC.Listen = "0.0.0.0:8081"
	require.ErrorContains(t, config.Check()[0], "grpc.listen: invalid value: anyone who can reach")
	config.Insecure = true
	require.Empty(t, config.Check())
	config.GRPC.Protocol = nil
	require.ErrorContains(t, config.Check()[0], "fxmqgrpc.Module()")
}

func TestATakenPortFailsTheStartAndLeavesNothingOpen(t *testing.T) {
	config := withPort()
	config.Store.Dir, config.Listen, config.GRPC.Listen = t.TempDir(), clustertest.FreeAddress(t), open(t, withPort()).GRPCAddr()
	_, err := broker.Open(config)
	require.ErrorContains(t, err, "grpc.listen")
	config.GRPC.Listen = "0"
	require.NoError(t, got(broker.Open(config)).Close())
}

func TestLargeMessagesShareATunnel(t *testing.T) {
	cluster := clustertest.Start(t, withPort())
	leader, followers := cluster.Settle()
	awaitNewestFormat(t, cluster.Nodes[leader])
	c := plain(t, cluster.Nodes[followers[0]])
	var calls sync.WaitGroup
	for i := range 3 {
		calls.Go(func() {
			c.send(large(fmt.Sprint(i), 1<<20))
			assert.Len(t, c.poll(1, patience)[0].Body, 1<<20)
		})
	}
	calls.Wait()
}

// awaitNewestFormat is for a poll, which needs that.
func awaitNewestFormat(t *testing.T, leader *broker.Broker) {
	require.Eventually(t, func() bool {
		version, err := leader.Admin().Version(t.Context())
		return err == nil && version.Format == version.NewestFormat
	}, patience, 10*time.Millisecond)
}

func TestAFollowerServesThroughAFailover(t *testing.T) {
	config := withPort()
	config.Users = map[string]broker.User{"shop": {Secret: "shop-secret", Admin: true}}
	config.MaxConnections = 16
	cluster := clustertest.Start(t, config)
	leader, followers := cluster.Settle()
	awaitNewestFormat(t, cluster.Nodes[leader])
	requireCode(t, schema.Code_UNAUTHORIZED, plain(t, cluster.Nodes[followers[0]]).status("SendMessage", sending(message("unsigned"))))
	c := plain(t, cluster.Nodes[followers[0]]).as("shop", "shop-secret")
	missing, acknowledged := map[string]bool{}, map[string]bool{}
	for i := range 20 {
		c.send(message(fmt.Sprint(i)))
		missing[fmt.Sprint(i)] = true
	}
	take := func(messages []*schema.Message) {
		var response schema.Failure
		stored := c.try("AckMessage", framed(c.acking(messages...)), &response) == nil && response.Status.Code == schema.Code_OK
		for _, id := range ids(messages) {
			require.False(t, acknowledged[id], "%s came again after its acknowledgement", id)
			acknowledged[id] = stored
			delete(missing, id)
		}
	}
	take(c.poll(5, patience))
	require.Less(t, len(missing), 20)
	hidden := c.pollRequest(5, patience)
	hidden.InvisibleDuration.Seconds = 3600
	require.NotEmpty(t, c.pollWith(hidden))

	cluster.Isolate(leader)
	cluster.Settle(followers...)
	for end := time.Now().Add(patience); len(missing) > 0; {
		require.True(t, time.Now().Before(end), "lost %v", missing)
		messages, _, _ := c.tryPoll(c.pollRequest(32, time.Second)) // its old connection may not have ended yet
		take(messages)
	}
	c.send(message("after"))
}
