package main

import (
	"context"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func startProducer(r request) (client, error) {
	options := []producer.Option{
		producer.WithNameServer([]string{r.NameServer}),
		producer.WithGroupName(r.Group),
		producer.WithInstanceName(r.Name),
		producer.WithCredentials(r.Keys),
		producer.WithQueueSelector(chosenOrNext{producer.NewRoundRobinQueueSelector()}),
	}
	if !r.Impatient {
		options = append(options, producer.WithSendMsgTimeout(15*time.Second))
	}
	if r.TLS {
		options = append(options, producer.WithTls(true))
	}
	if r.Trace {
		options = append(options, producer.WithTrace(r.traceConfig()))
	}
	if r.Transactional {
		p, err := rocketmq.NewTransactionProducer(asTheMessageSays{r.Name}, options...)
		if err != nil {
			return nil, err
		}
		return p, p.Start()
	}
	p, err := rocketmq.NewProducer(options...)
	if err != nil {
		return nil, err
	}
	return p, p.Start()
}

func send(p any, r request) (any, error) {
	ctx := context.Background()
	var messages []*primitive.Message
	for _, d := range r.Messages {
		messages = append(messages, r.message(d))
	}
	switch r.Mode {
	case "transaction":
		result, err := p.(rocketmq.TransactionProducer).SendMessageInTransaction(ctx, messages[0])
		if err != nil {
			return nil, err
		}
		return sent(result.SendResult, nil)
	case "oneway":
		return nil, p.(rocketmq.Producer).SendOneWay(ctx, messages...)
	case "async":
		return sent(sendAsync(p.(rocketmq.Producer), messages[0]))
	}
	return sent(p.(rocketmq.Producer).SendSync(ctx, messages...))
}

func sendAsync(p rocketmq.Producer, message *primitive.Message) (*primitive.SendResult, error) {
	var result *primitive.SendResult
	done := make(chan error, 1)
	callback := func(_ context.Context, answer *primitive.SendResult, err error) {
		result = answer
		done <- err
	}
	if err := p.SendAsync(context.Background(), callback, message); err != nil {
		return nil, err
	}
	err := <-done
	return result, err
}

type chosenOrNext struct{ next producer.QueueSelector }

func (s chosenOrNext) Select(m *primitive.Message, all []*primitive.MessageQueue, last string) *primitive.MessageQueue {
	if m.Queue != nil {
		return m.Queue
	}
	return s.next.Select(m, all, last)
}

type asTheMessageSays struct{ name string }

var states = map[string]primitive.LocalTransactionState{
	"commit":   primitive.CommitMessageState,
	"rollback": primitive.RollbackMessageState,
	"unknown":  primitive.UnkonwnState,
}

func (asTheMessageSays) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	return states[m.GetProperty("local")]
}

func (l asTheMessageSays) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	emit(l.name, "checked", received(m))
	return states[m.GetProperty("check")]
}
