package broker_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker"
	"github.com/fxmq/fxmq/broker/mq"
	"github.com/fxmq/fxmq/broker/mq/driver"
	"github.com/fxmq/fxmq/template"
)

func in(dir string) broker.Config {
	return broker.Config{Store: broker.Store{Dir: dir}, Logger: slog.New(slog.DiscardHandler)}
}

func TestTheDirectoryIsPrivateAndLocked(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "var", "my data")
	require.NoError(t, os.MkdirAll(dir, 0o777))
	b, err := broker.Open(in(dir))
	require.NoError(t, err)

	_, err = broker.Open(in(dir))
	require.ErrorIs(t, err, broker.ErrLocked)
	_, err = broker.Repair(dir)
	require.ErrorIs(t, err, broker.ErrLocked)
	require.NoError(t, b.Close())
	require.NoError(t, b.Close())
	require.ErrorIs(t, b.Start(), mq.ErrClosed)

	files, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	for _, file := range append(files, dir) {
		info, err := os.Stat(file)
		require.NoError(t, err)
		require.True(t, info.Mode().Perm()&0o077 == 0 || runtime.GOOS == "windows", file)
	}
}

func TestADirectoryWithOtherFilesIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "notes.tmp"), []byte("mine"), 0o600))
	_, err := broker.Open(in(dir))
	require.ErrorIs(t, err, broker.ErrFormat)
	require.ErrorContains(t, err, "notes.tmp")
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
}

func TestEveryBadSettingIsNamed(t *testing.T) {
	config := in(t.TempDir())
	config.Store.Flush, config.DelayLevels = "never", []time.Duration{-1}
	config.Topics = map[string]broker.Topic{"a.b": {}, "orders": {Queues: -1}}
	_, err := broker.Open(config)
	require.ErrorIs(t, err, mq.ErrInvalid)
	for _, key := range []string{"store.flush", "delay-levels", "topics.a.b", "topics.orders.queues"} {
		require.ErrorContains(t, err, key+": ")
	}
}

func TestATopicMayHaveAllQueues(t *testing.T) {
	check := func(queues int) []*broker.SettingError {
		return broker.Config{Topics: map[string]broker.Topic{"orders": {Queues: queues}}}.Check()
	}
	require.Empty(t, check(broker.MaxQueues))
	require.Len(t, check(broker.MaxQueues+1), 1)
}

func TestVerifyFindsWhatRepairMends(t *testing.T) {
	dir := t.TempDir()
	b, err := broker.Open(in(dir))
	require.NoError(t, err)
	var sent []template.Result
	for _, batch := range [][]string{{"first order"}, {"second order", "its twin"}, {"third order"}} {
		results, err := template.New(b, template.Config{}).SendBatch(t.Context(), "orders", batch, template.OrderBy("ada"))
		require.NoError(t, err)
		sent = append(sent, results[0])
	}
	require.NoError(t, b.Close())
	file := filepath.Join(dir, "00000000000000000000.log")
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, bytes.Replace(data, []byte("second"), []byte("secund"), 1), 0o600))

	found, err := broker.Verify(dir)
	require.NoError(t, err)
	require.Len(t, found.Damage, 1)
	require.ErrorContains(t, found.Damage[0], file)
	lost, err := broker.Repair(dir)
	require.NoError(t, err)
	queue := mq.TopicQueue{Topic: "orders", Queue: sent[0].Queue}
	require.Equal(t, map[mq.TopicQueue]int64{queue: 2}, lost.Messages, "a batch has one checksum")

	b, err = broker.Open(in(dir))
	require.NoError(t, err)
	defer b.Close()
	result, err := b.Pull(t.Context(), driver.PullRequest{TopicQueue: queue, MaxMessages: 9, MaxBytes: 1000})
	require.NoError(t, err)
	require.Len(t, result.Messages(), 2)
	require.Equal(t, []string{sent[0].ID, sent[2].ID}, []string{result.Messages()[0].ID, result.Messages()[1].ID})
}

func TestVerifyPutsNothingInADirectoryAndRepairRestoresItsFormat(t *testing.T) {
	dir := t.TempDir()
	b, err := broker.Open(in(dir))
	require.NoError(t, err)
	require.NoError(t, b.Close())
	require.NoError(t, os.Remove(filepath.Join(dir, "lock")))
	require.NoError(t, os.Remove(filepath.Join(dir, "format")))

	require.NoError(t, os.Chmod(dir, 0o500))
	found, err := broker.Verify(dir)
	require.NoError(t, os.Chmod(dir, 0o700))
	require.NoError(t, err)
	require.Len(t, found.Damage, 1)
	require.NoFileExists(t, filepath.Join(dir, "lock"))

	_, err = broker.Repair(dir)
	require.NoError(t, err)
	b, err = broker.Open(in(dir))
	require.NoError(t, err)
	require.NoError(t, b.Close())
}
