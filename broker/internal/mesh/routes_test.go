package mesh

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A signpost is an address that leads wherever it is told to, as a name in DNS does.
type signpost struct {
	net.Listener
	to       atomic.Pointer[Mesh]
	followed atomic.Int64
}

func newSignpost(t *testing.T) *signpost {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	s := &signpost{Listener: listener}
	go func() {
		for from, err := listener.Accept(); err == nil; from, err = listener.Accept() {
			go s.carry(from)
		}
	}()
	return s
}

func (s *signpost) carry(from net.Conn) {
	defer from.Close()
	m := s.to.Load()
	if m == nil {
		return
	}
	to, err := net.Dial("tcp", m.gate.Addr().String())
	if err != nil {
		return
	}
	defer s.followed.Add(1)
	go func() {
		defer to.Close()
		_, _ = io.Copy(to, from)
	}()
	_, _ = io.Copy(from, to)
}

func reaches(t *testing.T, m *Mesh, node string) (conn net.Conn) {
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		conn, _ = m.Dial(ctx, Bulk, node, nil)
		return conn != nil
	}, time.Minute, time.Millisecond)
	return conn
}

func TestAnAddressThatOnceLedToTheNodeItselfIsDialledAgain(t *testing.T) {
	t.Parallel()
	quiet, address := slog.New(slog.DiscardHandler), newSignpost(t)
	a := openWith(t, Options{Name: "a", Listen: "127.0.0.1:0", Peers: map[string]string{"b": address.Addr().String()}, Secret: "secret", Logger: quiet})
	address.to.Store(a)
	require.Eventually(t, func() bool { return address.followed.Load() > int64(lanes) }, time.Minute, time.Millisecond)
	address.to.Store(open(t, "b", "secret", quiet))
	reaches(t, a, "b")
}

func TestDiallingAMissingNodeAnewDisturbsNoOther(t *testing.T) {
	t.Parallel()
	logged := make(lines, 8)
	a := open(t, "a", "secret", slog.New(slog.DiscardHandler))
	own := newSignpost(t)
	require.NoError(t, own.Close())
	b := openWith(t, Options{Name: "b", Listen: own.Addr().String(), Secret: "secret", Logger: slog.New(slog.NewTextHandler(logged, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Peers: map[string]string{"a": a.gate.Addr().String(), "c": own.Addr().String()}})
	conn := reaches(t, b, "a")
	routeIDs := func() (ids []uint64) {
		all, err := b.server.Routez(nil)
		require.NoError(t, err)
		for _, route := range all.Routes {
			if route.RemoteID == a.server.ID() && route.Account == Bulk.account() {
				ids = append(ids, route.Rid)
			}
		}
		return ids
	}
	before := routeIDs()
	assert.Regexp(t, `peer=c .* leads to this node itself`, <-logged)
	assert.Equal(t, before, routeIDs())
	_, err := conn.Write([]byte("x"))
	require.NoError(t, err)
	_, err = io.ReadFull(conn, make([]byte, 1))
	require.NoError(t, err)
}

func TestTwoNodesThatStartTogetherNeverDialAtOnce(t *testing.T) {
	// dialsAt returns the looks at which a node dials a peer that stays missing.
	dialsAt := func(name, peer string) (looks []int) {
		r, err := newRoutes(Options{Name: name, Peers: map[string]string{peer: "127.0.0.1:1"}, Secret: "secret"}, new(net.TCPAddr))
		require.NoError(t, err)
		if len(r.settings().Routes) > 0 {
			looks = append(looks, 0)
		}
		for look := 1; look <= 40; look++ {
			if r.peers[0].miss() {
				require.Len(t, r.settings().Routes, 1)
				looks = append(looks, look)
			}
		}
		return looks
	}
	assert.Equal(t, []int{0, 16, 32}, dialsAt("b", "a"))
	assert.Equal(t, []int{2, 18, 34}, dialsAt("a", "b"))
}

func TestListeningOnLoopbackAmongOtherMachinesIsNamed(t *testing.T) {
	r := &routes{Options: Options{Listen: "a.internal:6221"}, listen: net.TCPAddrFromAddrPort(netip.MustParseAddrPort("127.0.1.1:6221"))}
	elsewhere, here := []netip.Addr{netip.MustParseAddr("192.0.2.2")}, []netip.Addr{netip.MustParseAddr("::ffff:127.0.0.1")}
	assert.Regexp(t, `a.internal:6221, is 127.0.1.1 here.*cluster.listen`, r.diagnose(elsewhere, "6221"))
	assert.Empty(t, r.diagnose(here, "6222"))

	r.listen = net.TCPAddrFromAddrPort(netip.MustParseAddrPort("192.0.2.1:6221"))
	assert.Empty(t, r.diagnose(elsewhere, "6221"))
}

func TestAReloadHasNothingToSort(t *testing.T) {
	peers := map[string]string{"a": "127.0.0.1:5", "b": "127.0.0.1:4", "c": "127.0.0.1:3", "d": "127.0.0.1:2", "e": "127.0.0.1:1"}
	r, err := newRoutes(Options{Name: "f", Peers: peers, Secret: "secret"}, new(net.TCPAddr))
	require.NoError(t, err)
	settings := r.settings()
	var urls, accounts, users []string
	for _, route := range settings.Routes {
		urls = append(urls, route.String())
	}
	for i, account := range settings.Accounts {
		accounts, users = append(accounts, account.Name), append(users, settings.Users[i].Username)
	}
	require.Len(t, urls, len(peers))
	for _, list := range [][]string{urls, accounts, users} {
		require.IsIncreasing(t, list)
	}
}
