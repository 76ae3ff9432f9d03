package remoting

import (
	"github.com/fxmq/fxmq/broker/internal/remoting/classic"
	"github.com/fxmq/fxmq/broker/internal/remoting/nativeserver"
	"github.com/fxmq/fxmq/broker/internal/service"
	"github.com/fxmq/fxmq/broker/internal/wire"
)

// A dispatcher gives each of a connection's requests to its protocol. Both act in one session of the service.
type dispatcher struct {
	link    *wire.Link
	session *service.Session
	classic *classic.Session
	native  *nativeserver.Session
}

// dispatchTo has a service answer the connection's requests.
func (c *conn) dispatchTo(s *service.Service) error {
	session, err := s.Open(c.link)
	if err != nil {
		return err
	}
	session.Describe(service.OwnClient(c.origin.Peer)) // until a heartbeat says otherwise
	c.ctx, c.account, session.Helper = session.Context(), session.Account, &c.helper
	c.handler = &dispatcher{
		link:    c.link,
		session: session,
		native:  nativeserver.NewSession(c.link, session),
		classic: classic.NewSession(c.link, session, classic.Options{
			Local: c.origin.Local, Advertise: c.origin.Advertise, Relayed: c.isRelayed(),
			Logger: c.server.options.Logger, Complaints: c.server.complaints,
		}),
	}
	return nil
}

func (d *dispatcher) serve(f *wire.Frame, _ []byte, user *service.Principal) {
	switch {
	case f.Code == wire.CodeRoute:
		d.classic.Route(f)
	case nativeserver.Serves(f.Code):
		d.native.Serve(f, user)
	default:
		d.classic.Serve(f, user)
	}
}

func (d *dispatcher) answered(reply *wire.Frame, _ []byte) { d.link.Settle(reply) }

func (d *dispatcher) drain() { d.session.Drain() }

func (d *dispatcher) close() {
	d.session.Drain()
	d.classic.Close()
	d.session.Close()
}
