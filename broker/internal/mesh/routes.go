package mesh

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// lookInterval is how often the routes are looked at.
	lookInterval = 250 * time.Millisecond
	// redialLooks is how many looks in a row a peer may be missing before it is dialled anew.
	redialLooks = 16
	// Of two nodes, the one whose name sorts later dials first, and the other headStartLooks after it.
	// If both dial at once, each may keep the connection that the other drops, and they are left with none.
	headStartLooks = 2
	resolveTimeout = 2 * time.Second
)

// routes are the NATS server's connections to its peers.
//
// NATS dials an address until something answers, and gives it up for good if that is
// the server itself, or one that it has a route to already. Stale DNS leads to both.
type routes struct {
	Options
	serverName string
	listen     *net.TCPAddr
	secured    *tls.Config

	peers []*peer
}

// A peer is what the looks have found of another node.
type peer struct {
	name, address string
	connected     bool
	// missed counts the looks in a row at which a lane to it was closed.
	missed int
	// delay is the peer's head start, in looks.
	delay int
	// dials tells each URL from the one before, which NATS then drops. At zero NATS has none.
	dials int
	// cause is the last that was logged of why it is missing.
	cause string
}

func newRoutes(options Options, listen *net.TCPAddr) (r *routes, err error) {
	r = &routes{Options: options, listen: listen, serverName: options.Name + "-" + rand.Text()} // a route to the previous process may linger
	for name, address := range options.Peers {
		p := &peer{name: name, address: address, dials: 1}
		if name > options.Name {
			p.delay, p.dials = headStartLooks, 0
		}
		r.peers = append(r.peers, p)
	}
	r.secured, err = secure(options.Secret)
	return r, err
}

// settings are the NATS server's, which owns them.
func (r *routes) settings() *server.Options {
	settings := &server.Options{
		ServerName: r.serverName,
		// With DontListen, NATS never starts its routes. It does after failing to listen on a port that cannot exist.
		Host: "127.0.0.1", Port: 1 << 16,
		NoSigs: true, NoSystemAccount: true, MaxPayload: maxMessage, MaxPending: maxWaiting,
		Cluster: server.ClusterOpts{
			Name: "fxmq", Host: "127.0.0.1", Port: server.RANDOM_PORT, Advertise: cmp.Or(r.Advertise, r.listen.String()), // which is the gate
			TLSConfig: r.secured, TLSTimeout: 5,
			PoolSize: 1, Compression: server.CompressionOpts{Mode: server.CompressionOff}, PingInterval: pingInterval, MaxPingsOut: 3,
		},
	}
	for lane := range lanes {
		account := server.NewAccount(lane.account())
		settings.Accounts = append(settings.Accounts, account)
		settings.Users = append(settings.Users, &server.User{Username: account.Name, Password: account.Name, Account: account})
		settings.Cluster.PinnedAccounts = append(settings.Cluster.PinnedAccounts, account.Name)
	}
	for _, p := range r.peers {
		if p.dials > 0 {
			settings.Routes = append(settings.Routes, &url.URL{Scheme: "nats-route", Host: p.address, Fragment: strconv.Itoa(p.dials)})
		}
	}
	// A reload sorts the running server's lists in place, while its other goroutines read them.
	slices.SortFunc(settings.Routes, func(a, b *url.URL) int { return cmp.Compare(a.String(), b.String()) })
	slices.SortFunc(settings.Accounts, func(a, b *server.Account) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(settings.Users, func(a, b *server.User) int { return cmp.Compare(a.Username, b.Username) })
	return settings
}

// keepUp dials the peers that are missing anew, and says why they are if it can tell, until closed is.
func (r *routes) keepUp(s *server.Server, closed <-chan struct{}) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() { <-closed; cancel() }()
	for ticks := time.Tick(lookInterval); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		overdue := r.look(s)
		if len(overdue) == 0 {
			continue
		}
		if err := s.ReloadOptions(r.settings()); err != nil {
			r.Logger.Error("cannot dial the missing nodes anew", "error", err)
		}
		for _, p := range overdue {
			if p.missed >= redialLooks {
				r.explain(ctx, p)
			}
		}
	}
}

// look returns the peers that are due to be dialled anew.
func (r *routes) look(s *server.Server) (overdue []*peer) {
	open := map[string]Lane{}
	all, _ := s.Routez(nil) // which fails only for options
	for _, route := range all.Routes {
		if i := strings.LastIndex(route.RemoteName, "-"); i >= 0 && route.Account != "" {
			open[route.RemoteName[:i]]++
		}
	}
	for _, p := range r.peers {
		if open[p.name] < lanes {
			if p.miss() {
				overdue = append(overdue, p)
			}
		} else if !p.connected {
			p.connected, p.missed, p.cause = true, 0, ""
			r.Logger.Info("connected to a node", "peer", p.name)
		}
	}
	return overdue
}

// miss takes note of a look at which the peer was missing, and reports whether to dial it.
func (p *peer) miss() bool {
	p.connected = false
	p.missed++
	due := p.missed%redialLooks == p.delay && (p.dials == 0 || p.missed >= redialLooks)
	if due {
		p.dials++
	}
	return due
}

// routePorts returns the ports at the far ends of the routes that have come through the gate.
func routePorts(s *server.Server) (ports []int) {
	all, _ := s.Routez(nil) // which fails only for options
	for _, route := range all.Routes {
		if route.IP == "127.0.0.1" {
			ports = append(ports, route.Port)
		}
	}
	return ports
}

// explain logs what is wrong with a missing peer's address, unless that is what it said last.
func (r *routes) explain(ctx context.Context, p *peer) {
	resolving, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	host, port, _ := net.SplitHostPort(p.address) // it has been checked
	ips, err := net.DefaultResolver.LookupNetIP(resolving, "ip", host)
	var cause string
	if err != nil {
		cause = host + " does not resolve"
	} else {
		cause = r.diagnose(ips, port)
	}
	if cause != "" && cause != p.cause && ctx.Err() == nil {
		r.Logger.Error("cannot connect to a node", "peer", p.name, "address", p.address, "cause", cause)
	}
	p.cause = cause
}

// diagnose returns why a peer whose address resolves so is missing, or nothing if it may just be down.
func (r *routes) diagnose(ips []netip.Addr, port string) string {
	own := r.listen.AddrPort().Addr().Unmap()
	switch {
	case own.IsLoopback() && !slices.ContainsFunc(ips, netip.Addr.IsLoopback):
		return fmt.Sprintf("this node's own address, %s, is %s here, where no other machine can reach it; correct the hosts file, or set cluster.listen to 0.0.0.0:%d",
			r.Listen, own, r.listen.Port)
	case port == strconv.Itoa(r.listen.Port) && slices.ContainsFunc(ips, func(ip netip.Addr) bool { return ip.Unmap() == own }):
		return "the address leads to this node itself, as it does while DNS is out of date"
	}
	return ""
}
