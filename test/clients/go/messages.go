package main

import (
	"fmt"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

type queue struct {
	BrokerName string `json:"brokerName"`
	QueueID    int    `json:"queueId"`
}

type draft struct {
	Body, Tag, Key string
	Properties     map[string]string
	DelayLevel     int
	DeliverAt      int64
}

func (r request) messageQueue() *primitive.MessageQueue {
	if r.Queue == nil {
		return nil
	}
	return &primitive.MessageQueue{Topic: r.Topic, BrokerName: r.Queue.BrokerName, QueueId: r.Queue.QueueID}
}

func (r request) message(d draft) *primitive.Message {
	message := primitive.NewMessage(r.Topic, []byte(d.Body)).WithTag(d.Tag)
	message.Queue = r.messageQueue()
	if d.Key != "" {
		message.WithKeys([]string{d.Key})
	}
	for name, value := range d.Properties {
		message.WithProperty(name, value)
	}
	if d.DelayLevel > 0 {
		message.WithDelayTimeLevel(d.DelayLevel)
	}
	if d.DeliverAt > 0 {
		message.WithDelayTimestamp(time.UnixMilli(d.DeliverAt))
	}
	return message
}

func sent(result *primitive.SendResult, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	if result.Status != primitive.SendOK {
		return nil, fmt.Errorf("not stored: %s", result)
	}
	return object{
		"id":          result.MsgID,
		"offsetId":    result.OffsetMsgID,
		"queue":       queue{result.MessageQueue.BrokerName, result.MessageQueue.QueueId},
		"queueOffset": result.QueueOffset,
	}, nil
}

func received(message *primitive.MessageExt) object {
	return object{
		"id":             message.MsgId,
		"topic":          message.Topic,
		"body":           string(message.Body),
		"properties":     message.GetProperties(),
		"queue":          queue{message.Queue.BrokerName, message.Queue.QueueId},
		"queueOffset":    message.QueueOffset,
		"reconsumeTimes": message.ReconsumeTimes,
		"storeSize":      message.StoreSize,
		"at":             time.Now().UnixMilli(),
	}
}
