package rocketmq5_test

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fxmq/fxmq/broker/internal/grpcport"
	"github.com/fxmq/fxmq/broker/internal/rocketmq5"
	"github.com/fxmq/fxmq/broker/internal/service"
)

func TestACallThatPanicsIsLoggedAndLeavesNothingBehind(t *testing.T) {
	withRig(t, func(r *rig) {
		c := newClient(r.T, func() (net.Conn, error) {
			near, far := net.Pipe()
			r.sockets <- near
			r.server.Serve(far, grpcport.Origin{Users: r.users, Signed: func() { panic("oops") }})
			return near, nil
		}).as("shop", "shop-secret")
		r.ErrorContains(c.beat(), `status "14"`)
		synctest.Wait()
		r.Contains(r.log.String(), "a gRPC call has panicked")
		r.Zero(r.service.Quotas().Requests())
		c.send(message("a"))
		r.Len(r.sockets, 1)
	}, withUsers)
}

func TestARequestThatIsNoCallIsToldWhatThePortServes(t *testing.T) {
	withRig(t, func(r *rig) {
		c := r.client()
		for method, want := range map[string]string{http.MethodGet: "this port serves RocketMQ 5's gRPC protocol\n", http.MethodHead: ""} {
			page := got(c.transport.RoundTrip(got(http.NewRequestWithContext(r.Context(), method, "http://fxmq"+rocketmq5.Path, nil))))
			r.Equal(http.StatusUnsupportedMediaType, page.StatusCode)
			r.Equal(want, string(got(io.ReadAll(page.Body))))
			r.NoError(page.Body.Close())
		}
	})
}

func TestClosingEndsThePollsAndWaitsOnlyBrieflyForAClientThatDoesNotRead(t *testing.T) {
	withRig(t, func(r *rig) {
		deaf, waiting := r.client(), r.client()
		deaf.send(large("large", 1<<20))
		defer got(deaf.open("ReceiveMessage", bytes.NewReader(framed(deaf.pollRequest(1, time.Second))))).Body.Close()
		polled := make(chan error)
		go func() {
			_, _, err := waiting.tryPoll(waiting.pollRequest(1, time.Minute))
			polled <- err
		}()
		synctest.Wait()
		r.takes(service.CloseTimeout, r.stop)
		r.ErrorContains(<-polled, `status "14"`)
		r.start()
	})
}
