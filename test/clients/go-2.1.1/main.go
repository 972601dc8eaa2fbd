// Drives the push consumer of rocketmq-client-go 2.1.1, which does not check tags itself. driver.ts has the protocol.
package main

import (
	"context"
	"encoding/json"
	"os"
	"sync"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

type request struct {
	ID                                   int
	Name, NameServer, Group, Topic, Tags string
	Keys                                 primitive.Credentials
}

type object = map[string]any

var (
	output   = json.NewEncoder(os.Stdout)
	printing sync.Mutex
)

func main() {
	rlog.SetLogLevel("warn")
	input := json.NewDecoder(os.Stdin)
	for r := (request{}); input.Decode(&r) == nil; r = (request{}) {
		if err := startConsumer(r); err != nil {
			printLine(object{"id": r.ID, "error": err.Error()})
		} else {
			printLine(object{"id": r.ID})
		}
	}
}

func startConsumer(r request) error {
	c, err := rocketmq.NewPushConsumer(
		consumer.WithNameServer([]string{r.NameServer}),
		consumer.WithGroupName(r.Group),
		consumer.WithInstance(r.Name),
		consumer.WithCredentials(r.Keys),
	)
	if err != nil {
		return err
	}
	listener := func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		for _, message := range messages {
			printLine(object{"name": r.Name, "event": "received", "value": object{"body": string(message.Body)}})
		}
		return consumer.ConsumeSuccess, nil
	}
	if err := c.Subscribe(r.Topic, consumer.MessageSelector{Type: consumer.TAG, Expression: r.Tags}, listener); err != nil {
		return err
	}
	return c.Start()
}

func printLine(line object) {
	printing.Lock()
	defer printing.Unlock()
	if err := output.Encode(line); err != nil {
		panic(err)
	}
}
