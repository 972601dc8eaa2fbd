package main

import (
	"context"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

var startingPoints = map[string]consumer.ConsumeFromWhere{
	"first": consumer.ConsumeFromFirstOffset,
	"last":  consumer.ConsumeFromLastOffset,
	"time":  consumer.ConsumeFromTimestamp,
}

func consumerOptions(r request) []consumer.Option {
	options := []consumer.Option{
		consumer.WithNameServer([]string{r.NameServer}),
		consumer.WithGroupName(r.Group),
		consumer.WithInstance(r.Name),
		consumer.WithCredentials(r.Keys),
		consumer.WithConsumeFromWhere(startingPoints[r.From]),
		consumer.WithConsumeTimestamp(r.Timestamp),
	}
	if r.TLS {
		options = append(options, consumer.WithTls(true))
	}
	if r.Trace {
		options = append(options, consumer.WithTrace(r.traceConfig()))
	}
	if r.Broadcast {
		options = append(options, consumer.WithConsumerModel(consumer.BroadCasting))
	}
	if r.Failing {
		options = append(options, consumer.WithMaxReconsumeTimes(r.RetryLimit))
	}
	if r.Kind == "ordered" {
		// Every member wants every queue, so that nothing but the broker's locks keeps them apart.
		claimAll := func(_, _ string, all []*primitive.MessageQueue, _ []string) []*primitive.MessageQueue {
			if len(all) > 0 {
				emit(r.Name, "claimed", all[0].Topic)
			}
			return all
		}
		options = append(options, consumer.WithConsumerOrder(true), consumer.WithStrategy(claimAll))
	}
	return options
}

func startConsumer(r request) (client, error) {
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: r.Tags}
	if r.Kind == "lite" {
		return startPolling(r, selector)
	}
	c, err := rocketmq.NewPushConsumer(consumerOptions(r)...)
	if err != nil {
		return nil, err
	}
	listener := func(ctx context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		report(r, messages)
		if !r.Failing {
			return consumer.ConsumeSuccess, nil
		}
		concurrently, _ := primitive.GetConcurrentlyCtx(ctx)
		concurrently.DelayLevelWhenNextConsume = 1
		return consumer.ConsumeRetryLater, nil
	}
	if err := c.Subscribe(r.Topic, selector, listener); err != nil {
		return nil, err
	}
	return c, c.Start()
}

type poller struct {
	rocketmq.PullConsumer
	cancel context.CancelFunc
}

func (p poller) Shutdown() error {
	p.cancel()
	return p.PullConsumer.Shutdown()
}

func startPolling(r request, selector consumer.MessageSelector) (client, error) {
	c, err := rocketmq.NewPullConsumer(consumerOptions(r)...)
	if err != nil {
		return nil, err
	}
	if err := c.Subscribe(r.Topic, selector); err != nil {
		return nil, err
	}
	if err := c.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		for ctx.Err() == nil {
			if batch, err := c.Poll(ctx, 200*time.Millisecond); err == nil {
				report(r, batch.GetMsgList())
				c.ACK(ctx, batch, consumer.ConsumeSuccess)
			}
		}
	}()
	return poller{c, cancel}, nil
}

func read(r request) (any, error) {
	c, err := rocketmq.NewPullConsumer(consumerOptions(r)...)
	if err != nil {
		return nil, err
	}
	if err := c.Assign(r.Topic, []*primitive.MessageQueue{r.messageQueue()}); err != nil {
		return nil, err
	}
	if err := c.Start(); err != nil {
		return nil, err
	}
	defer c.Shutdown()
	result, err := c.PullFrom(context.Background(), r.messageQueue(), r.Offset, 1)
	if err != nil {
		return nil, err
	}
	found := []object{}
	for _, message := range result.GetMessageExts() {
		found = append(found, received(message))
	}
	return found, nil
}

func report(r request, messages []*primitive.MessageExt) {
	for _, message := range messages {
		emit(r.Name, "received", received(message))
	}
}
