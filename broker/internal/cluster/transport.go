package cluster

import (
	"context"
	"fmt"
	"log/slog"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/fxmq/fxmq/broker/internal/mesh"
)

// A transport carries one replica's messages. Its subjects name the cluster, so it hears no other.
type transport struct {
	mesh    *mesh.Mesh
	cluster uint64
	entries mailbox[*raftpb.Message]
	// sentEmpty are the nodes that have been sent an append without entries during this tick.
	sentEmpty map[uint64]bool
}

func (t *transport) subject(id uint64) string { return fmt.Sprintf("raft.%x.%x", t.cluster, id) }

// listen starts the replica's traffic.
func (r *replica) listen() (stop func(), err error) {
	t := &r.transport
	t.mesh, t.cluster, t.sentEmpty = r.mesh, r.identity.Get().Cluster, map[uint64]bool{}
	t.entries.init()
	receive := func(data []byte) {
		if m := new(raftpb.Message); proto.Unmarshal(data, m) == nil {
			r.post(func() { r.receive(m) })
		}
	}
	stopControl, err := t.mesh.Listen(mesh.Control, t.subject(r.id), receive)
	if err != nil {
		return nil, err
	}
	stopLog, err := t.mesh.Listen(mesh.Log, t.subject(r.id), receive)
	if err != nil {
		stopControl()
		return nil, err
	}
	r.running.Go(func() { t.sendEntries(r.ctx) })
	return func() { stopControl(); stopLog() }, nil
}

func (t *transport) reaches(id uint64) bool { return t.mesh.HasListener(mesh.Control, t.subject(id)) }

// hasAllLanes reports whether every lane to a member is open. They open one by one.
func (t *transport) hasAllLanes(m member) bool {
	return t.reaches(m.ID) && t.mesh.HasListener(mesh.Log, t.subject(m.ID)) &&
		t.mesh.Accepts(mesh.Clients, m.Name) && t.mesh.Accepts(mesh.Bulk, m.Name)
}

func (t *transport) tick() { clear(t.sentEmpty) }

func (r *replica) send(m *raftpb.Message) {
	switch t := &r.transport; {
	case m.GetType() == raftpb.MsgSnap:
		t.control(m)
		r.raft.ReportSnapshot(m.GetTo(), raft.SnapshotFinish) // the node is silent until it has caught up
	case m.GetType() != raftpb.MsgApp:
		t.control(m)
	case len(m.Entries) > 0:
		t.entries.put(m)
	case !t.sentEmpty[m.GetTo()]:
		// Most of these only say that more is committed. That can wait for the
		// next entry or heartbeat, since followers serve nobody.
		t.sentEmpty[m.GetTo()] = true
		t.entries.put(m)
	}
}

func (t *transport) sendEntries(ctx context.Context) {
	var data []byte
	_ = t.entries.serve(ctx, func(messages []*raftpb.Message) error { // which ends only with ctx
		for _, m := range messages {
			data = t.publish(mesh.Log, m, data[:0])
		}
		return nil
	})
}

func (t *transport) control(m *raftpb.Message) { t.publish(mesh.Control, m, nil) }

func (t *transport) publish(lane mesh.Lane, m *raftpb.Message, buf []byte) []byte {
	data, err := proto.MarshalOptions{}.MarshalAppend(buf, m)
	if err == nil { // any message may be lost
		t.mesh.Send(lane, t.subject(m.GetTo()), data)
	}
	return data
}

// raftLogger passes on Raft's own account at the debug level. The cluster says what matters in its own words.
func raftLogger(logger *slog.Logger) raft.Logger {
	return &raft.DefaultLogger{Logger: slog.NewLogLogger(logger.Handler(), slog.LevelDebug)}
}
