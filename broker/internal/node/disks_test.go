package node_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fxmq/fxmq/broker"
	"github.com/fxmq/fxmq/broker/clustertest"
	"github.com/fxmq/fxmq/broker/internal/cluster"
	"github.com/fxmq/fxmq/broker/internal/disk/disktest"
	"github.com/fxmq/fxmq/broker/internal/engine"
	"github.com/fxmq/fxmq/broker/internal/ledger"
	"github.com/fxmq/fxmq/broker/internal/node"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
)

var (
	allNames = []string{"a", "b", "c"}
	// With smallSizes there are many segments and checkpoints.
	smallSizes = ledger.Sizes{Segment: 64 << 10, Cache: 64 << 10, CheckpointBytes: 32 << 10, CheckpointEntries: 1 << 10}
)

// A diskRig is a cluster on simulated disks. Its founder, and so its first leader, is a.
type diskRig struct {
	*rig
	options cluster.Options
	disks   map[string]*disktest.Disk
	nodes   map[string]*node.Node
}

func newDiskRig(t *testing.T, sizes ledger.Sizes) *diskRig {
	r := &diskRig{rig: newRig(t, broker.Config{}), disks: map[string]*disktest.Disk{}, nodes: map[string]*node.Node{}}
	r.options = cluster.Options{Peers: map[string]string{}, Secret: "secret", Engine: engine.Options{
		Retention: time.Hour, Topics: map[string]int{"orders": 1}, Sizes: sizes,
	}}
	for _, name := range allNames {
		r.options.Peers[name], r.disks[name] = clustertest.FreeAddress(t), disktest.New()
	}
	t.Cleanup(func() { r.cutPower(rand.New(rand.NewPCG(0, 0))) })
	return r
}

// boot starts some nodes, and waits until they are ready and connected to each other, so that any of them could lead.
func (r *diskRig) boot(names ...string) {
	before := len(r.logged())
	r.launch(names...)
	for _, name := range names {
		for _, peer := range names {
			line := `msg="connected to a node" node=` + name + " peer=" + peer
			r.Eventually(func() bool { return name == peer || strings.Contains(r.logged()[before:], line) }, patience, 10*time.Millisecond, line)
		}
	}
	r.Eventually(func() bool {
		return !slices.ContainsFunc(names, func(name string) bool { return r.nodes[name].Ready(r.t.Context()) != nil })
	}, patience, 10*time.Millisecond)
}

func (r *diskRig) launch(names ...string) {
	var starts sync.WaitGroup
	for _, name := range names {
		options := r.options
		options.Name, options.Listen, options.Engine.Logger = name, options.Peers[name], r.Config(name).Logger
		n := node.New(options, patience, nil)
		r.nodes[name] = n
		starts.Go(func() { assert.NoError(r.t, n.Start(r.disks[name])) })
	}
	starts.Wait()
}

func (r *diskRig) turnOff() {
	for _, d := range r.disks {
		d.TurnOff()
	}
}

func (r *diskRig) cutPower(random *rand.Rand) {
	r.turnOff()
	var stops sync.WaitGroup
	for n := range maps.Values(r.nodes) {
		stops.Go(func() { _ = n.Close() }) // which fails, without a disk
	}
	stops.Wait()
	clear(r.nodes)
	for _, name := range allNames {
		r.disks[name] = r.disks[name].AfterPowerCut(random)
	}
}

// order sends through a node.
func (r *diskRig) order(through, body string) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	_, err := r.template(r.nodes[through].Conn()).Send(ctx, "orders", body)
	return err
}

// Without a checkpoint, only their identities tell the others that they were promoted.
func TestANewClusterSurvivesAPowerCutWithoutItsFounder(t *testing.T) {
	r := newDiskRig(t, ledger.DefaultSizes)
	r.boot(allNames...)
	r.NoError(r.order("b", "first"))
	r.Eventually(func() bool { // a node that has applied the order has long known the roster
		applied := r.nodes["a"].Raft().AppliedIndex
		return r.nodes["b"].Raft().AppliedIndex == applied && r.nodes["c"].Raft().AppliedIndex == applied
	}, patience, time.Millisecond)
	r.cutPower(rand.New(rand.NewPCG(1, 2)))
	r.boot("b", "c")
	r.Equal([]string{"first"}, r.stored(r.nodes["c"].Conn()))
}

func TestALeaderWhoseDiskHangsHandsOver(t *testing.T) {
	r := newDiskRig(t, ledger.DefaultSizes)
	r.boot(allNames...)
	r.disks["a"].SetHook(func(disktest.Op, string) error {
		<-t.Context().Done()
		return nil
	})
	r.NoError(r.order("a", "first"))
	r.Equal([]string{"first"}, r.stored(r.nodes["b"].Conn()))
}

func TestALeaderWhoseDiskIsFullHandsOverToThoseWithRoom(t *testing.T) {
	r := newDiskRig(t, ledger.DefaultSizes)
	r.boot(allNames...)
	r.NoError(r.order("b", "first"))
	r.disks["a"].SetCapacity(r.disks["a"].Used()) // which leaves it only its reserve
	r.untilLogged("handing the leadership over")
	r.NoError(r.order("a", "second"))

	for _, d := range r.disks {
		d.SetCapacity(d.Used())
	}
	for _, name := range allNames {
		r.untilLogged(`msg="the disk is full: refusing sends until there is space" node=` + name)
	}
	r.ErrorIs(r.order("a", "third"), mq.ErrDiskFull)

	// An election takes a write too.
	r.NoError(r.nodes["a"].Admin().TransferLeadership(t.Context(), nodeNamed("a")))
	r.Equal([]string{"first", "second"}, r.consumeFrom(r.nodes["b"].Conn(), 2))
}

// failFirstFile has a's disk fail every read of the first file, also once that is written anew.
func (r *diskRig) failFirstFile() {
	r.NoError(r.order("b", "first"))
	r.NoError(r.order("b", strings.Repeat("x", smallSizes.Cache))) // so that the first is read from the disk
	r.NoError(r.order("b", "in the next segment"))
	r.disks["a"].SetHook(func(op disktest.Op, name string) error {
		if op == disktest.Read && name == "00000000000000000000.log" {
			return syscall.EIO
		}
		return nil
	})
}

func TestANodeWhoseDiskKeepsFailingIsReplaced(t *testing.T) {
	r := newDiskRig(t, smallSizes)
	r.boot(allNames...)
	r.failFirstFile()
	r.Equal([]string{"first"}, r.consumeFrom(r.nodes["b"].Conn(), 1))
}

// Two of three are left while the third is being replaced.
func TestReplacingANodeNeverLeavesASingleVoter(t *testing.T) {
	r := newDiskRig(t, smallSizes)
	r.boot(allNames...)
	r.NoError(r.nodes["a"].Admin().RemoveNode(t.Context(), nodeNamed("c")))
	r.failFirstFile()
	_, err := r.nodes["a"].Conn().Pull(t.Context(), driver.PullRequest{TopicQueue: orders, MaxMessages: 1, MaxBytes: 1 << 10})
	r.Error(err)
	r.untilLogged("one disk would hold the only copy")
}

// Its index cannot leave memory, and unlike a leader it cannot refuse sends.
func TestAFollowerStopsWhileItsCheckpointsFail(t *testing.T) {
	r := newDiskRig(t, smallSizes)
	r.boot(allNames...)
	r.disks["c"].SetHook(func(op disktest.Op, name string) error {
		if op == disktest.Create && strings.HasPrefix(name, "snapshot") {
			return syscall.EROFS
		}
		return nil
	})
	for range 8 {
		r.NoError(r.order("a", strings.Repeat("x", int(smallSizes.CheckpointBytes))))
	}
	r.untilLogged(`msg="this node is not replicating, and will try again" node=c`)
	r.disks["c"].SetHook(nil)
	r.Eventually(func() bool { return r.nodes["c"].Raft().AppliedIndex == r.nodes["a"].Raft().AppliedIndex }, patience, 10*time.Millisecond)
}

func TestTheListOfNodesFollowsThoseThatMove(t *testing.T) {
	r := newDiskRig(t, ledger.DefaultSizes)
	r.boot(allNames...)
	r.NoError(r.order("b", "first"))
	r.cutPower(rand.New(rand.NewPCG(1, 2)))
	r.options.Peers = map[string]string{}
	for _, name := range allNames {
		r.options.Peers[name] = clustertest.FreeAddress(t)
	}
	r.boot(allNames...)
	r.Eventually(func() bool {
		view, _ := r.nodes["b"].Admin().Cluster(t.Context())
		listed := map[string]string{}
		for _, node := range view.Nodes {
			listed[node.Name] = node.Address
		}
		return maps.Equal(r.options.Peers, listed)
	}, patience, 10*time.Millisecond)
	r.NoError(r.order("c", "second"))
}
