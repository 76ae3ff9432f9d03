package mq_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fxmq/fxmq/broker/mq"
)

type evenCount int

func (n *evenCount) Validate() error {
	if *n%2 != 0 {
		return errors.New("it is odd")
	}
	return nil
}

func TestARuleMayCallAMethodWithAPointerReceiver(t *testing.T) {
	type pair struct {
		Shoes evenCount `validate:"validateFn"`
	}
	type box struct {
		Pairs [1]pair `validate:"dive"`
	}
	require.NoError(t, mq.Payloads{}.Decode([]byte(`{"Pairs":[{"Shoes":2}]}`), new(box)))
	require.ErrorContains(t, mq.Payloads{}.Decode([]byte(`{"Pairs":[{"Shoes":3}]}`), new(box)), "field box.Pairs[0].Shoes")
}
