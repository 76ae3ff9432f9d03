package driver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fxmq/fxmq/broker/mq/packed"
)

// The limits on a message are RocketMQ's.
const (
	// MaxBodySize bounds a body. It also bounds a batch of several messages,
	// whose bodies and properties count together.
	MaxBodySize = 4 << 20
	// MaxBatchMessages bounds the messages in a batch.
	MaxBatchMessages = 65_536
	// MaxPropertiesSize bounds a message's id, tag, keys and headers together. It
	// leaves room, in RocketMQ's 32,767 bytes, for what brokers add.
	MaxPropertiesSize = 32767 - 511
)

// The checks fail with these, which apps know as mq's.
var (
	ErrInvalid  = errors.New("invalid")
	ErrTooLarge = errors.New("too large")
)

// latestDelivery is far enough for any delay, and far from overflowing.
var latestDelivery = time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)

// systemHeaders are the properties in which RocketMQ carries a message's own fields.
var systemHeaders = []string{
	"TAGS", "KEYS", "UNIQ_KEY", "WAIT", "DELAY", "TRAN_MSG", "PGROUP", "RETRY_TOPIC",
	"ORIGIN_MESSAGE_ID", "REAL_TOPIC", "REAL_QID", "SHARDING_KEY", "CORRELATION_ID", "REPLY_TO_CLIENT",
	"TIMER_DELAY_SEC", "TIMER_DELAY_MS", "TIMER_DELIVER_MS", "TIMER_OUT_MS",
}

// IsSystemHeader reports whether a name is reserved, and so cannot be a header's.
func IsSystemHeader(name string) bool { return slices.Contains(systemHeaders, name) }

// propertySeparators cannot be escaped in RocketMQ's encoding of properties.
const propertySeparators = "\x01\x02"

func hasSeparator(text string) bool {
	for i := range len(text) {
		if text[i] == propertySeparators[0] || text[i] == propertySeparators[1] {
			return true
		}
	}
	return false
}

// Check returns an [ErrInvalid] or [ErrTooLarge] unless a broker could accept the request.
func (r *SendRequest) Check() error {
	return cmp.Or(r.Delay.Check(), CheckTopic(r.Topic), r.Batch.check(r.AnyTag))
}

// Check returns an [ErrInvalid] for a time that a broker cannot hold.
func (d Delay) Check() error {
	if d.Until.After(latestDelivery) {
		return fmt.Errorf("%w delivery time: it is after the year 9999", ErrInvalid)
	}
	return nil
}

// Check returns an [ErrInvalid] or [ErrTooLarge] unless the messages can be stored together.
func (b Batch) Check() error { return b.check(false) }

// CheckAnyTag is [Batch.Check] for a batch as [SendRequest.AnyTag] allows it.
func (b Batch) CheckAnyTag() error { return b.check(true) }

func (b Batch) check(anyTag bool) error {
	all, at := packed.View(b.Bytes), 0
	err := checkEach(b.Count, func(int) (size int, err error) {
		size, length, err := checkPacked(all[min(at, len(all)):], anyTag)
		at += length
		return size, err
	})
	if err == nil && at != len(all) {
		return fmt.Errorf("%w batch: its bytes are not %d messages", ErrInvalid, b.Count)
	}
	return err
}

// CheckMessages is [Batch.Check] for messages that have yet to be packed.
func CheckMessages(messages []Message) error {
	return checkEach(len(messages), func(i int) (int, error) {
		m := &messages[i]
		err := checkSelection(m.Tag, m.OrderKey, false)
		for _, key := range m.Keys {
			err = cmp.Or(err, checkKey(key))
		}
		if len(m.Headers) > 0 { // even an empty map takes a while to range over
			for name, value := range m.Headers {
				err = cmp.Or(err, checkHeader(name, value))
			}
		}
		size := m.Size()
		if wrong := checkSize(size-len(m.Body), len(m.Body)); wrong != nil {
			return size, wrong
		}
		return size, err
	})
}

func checkEach(count int, check func(nth int) (size int, err error)) error {
	switch {
	case count <= 0:
		return fmt.Errorf("%w batch: it is empty", ErrInvalid)
	case count > MaxBatchMessages:
		return fmt.Errorf("%w: a batch has at most %d messages", ErrTooLarge, MaxBatchMessages)
	}
	total := 0
	for i := range count {
		size, err := check(i)
		if err != nil && count > 1 {
			return fmt.Errorf("message %d of the batch: %w", i, err)
		} else if err != nil {
			return err
		}
		total += size
	}
	if count > 1 && total > MaxBodySize {
		return fmt.Errorf("%w: the batch has %d bytes, and the limit is %d", ErrTooLarge, total, MaxBodySize)
	}
	return nil
}

// Size is the number of bytes in the body and the properties.
func (m *Message) Size() int {
	size := len(m.Body) + len(m.ID) + len(m.Tag) + len(m.OrderKey) + len(m.ReplyTo)
	for _, key := range m.Keys {
		size += len(key) + 1
	}
	if len(m.Headers) == 0 { // even an empty map takes a while to range over
		return size
	}
	for name, value := range m.Headers {
		size += len(name) + len(value) + 2
	}
	return size
}

func checkSize(properties, body int) error {
	switch {
	case body == 0:
		return fmt.Errorf("%w message: the body is empty", ErrInvalid)
	case body > MaxBodySize:
		return fmt.Errorf("%w: the body has %d bytes, and the limit is %d", ErrTooLarge, body, MaxBodySize)
	case properties > MaxPropertiesSize:
		return fmt.Errorf("%w: the tag, keys and headers have %d bytes, and the limit is %d", ErrTooLarge, properties, MaxPropertiesSize)
	}
	return nil
}

// checkPacked checks the message at the start of s. It returns its [Message.Size], and where it ends, which is beyond s if it is malformed.
func checkPacked(s string, anyTag bool) (size, end int, err error) {
	if id, at := bareID(s); at > 0 {
		body, end := packed.TextAt(s, at)
		return len(id) + len(body), end, checkSize(len(id), len(body))
	}
	var h Head
	keys, at := packed.CountAt(s, h.Read(s))
	size, err = len(h.ID)+len(h.Tag)+len(h.OrderKey)+len(h.ReplyTo), checkSelection(h.Tag, h.OrderKey, anyTag)
	for range keys {
		var key string
		key, at = packed.TextAt(s, at)
		size, err = size+len(key)+1, cmp.Or(err, checkKey(key))
	}
	headers, at := packed.CountAt(s, at)
	for range headers {
		var name, value string
		name, at = packed.TextAt(s, at)
		value, at = packed.TextAt(s, at)
		size, err = size+len(name)+len(value)+2, cmp.Or(err, checkHeader(name, value))
	}
	body, at := packed.TextAt(s, at)
	if wrong := checkSize(size, len(body)); wrong != nil {
		err = wrong
	}
	return size + len(body), at, err
}

func checkSelection(tag, orderKey string, anyTag bool) error {
	switch {
	case tag != "" && !selectable(tag) && (!anyTag || hasSeparator(tag)):
		return fmt.Errorf("%w tag %.200q: a message has one tag, which is not *, and has no ||, no outer spaces and no bytes 1 or 2", ErrInvalid, tag)
	case hasSeparator(orderKey):
		return fmt.Errorf("%w ordering key %.200q: it holds the byte 1 or 2", ErrInvalid, orderKey)
	}
	return nil
}

func checkKey(key string) error {
	if key == "" || strings.Contains(key, " ") || hasSeparator(key) {
		return fmt.Errorf("%w key %.200q: a key is not empty, and has no spaces and no bytes 1 or 2", ErrInvalid, key)
	}
	return nil
}

func checkHeader(name, value string) error {
	switch {
	case strings.TrimSpace(name) == "" || IsSystemHeader(name):
		return fmt.Errorf("%w header %.200q: the name is blank or reserved for the broker", ErrInvalid, name)
	case hasSeparator(name) || hasSeparator(value):
		return fmt.Errorf("%w header %.200q: it holds the byte 1 or 2", ErrInvalid, name)
	}
	return nil
}

// selectable reports whether a tag selector could ask for tag.
func selectable(tag string) bool {
	return tag != "*" && tag == strings.TrimSpace(tag) &&
		!strings.Contains(tag, "||") && !hasSeparator(tag)
}
