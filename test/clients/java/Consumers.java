import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.MessageExt;

class Consumers {
  static AutoCloseable start(Request request) throws Exception {
    return request.kind.equals("lite") ? startLitePull(request) : startPush(request);
  }

  private static AutoCloseable startPush(Request request) throws Exception {
    DefaultMQPushConsumer consumer =
        new DefaultMQPushConsumer(
            request.group, request.signer(), new AllocateMessageQueueAveragely(), request.trace, null);
    consumer.setNamesrvAddr(request.nameServer);
    consumer.setUseTLS(request.tls);
    Settings.apply(request, consumer);
    // The enum is in another package in 4.9 than in 5.x.
    if (request.broadcast) {
      consumer.setMessageModel(Enum.valueOf(consumer.getMessageModel().getDeclaringClass(), "BROADCASTING"));
    }
    if (request.failing) consumer.setMaxReconsumeTimes(request.retryLimit);
    if (request.sql == null) consumer.subscribe(request.topic, request.tags);
    else consumer.subscribe(request.topic, MessageSelector.bySql(request.sql));
    DefaultMQProducer replier = request.replying ? Producers.start(request) : null;
    if (request.kind.equals("ordered")) {
      consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
        report(request, messages);
        return request.failing ? ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT : ConsumeOrderlyStatus.SUCCESS;
      });
    } else {
      consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
        report(request, messages);
        if (replier != null) reply(replier, messages.get(0));
        if (!request.failing) return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        context.setDelayLevelWhenNextConsume(1);
        return ConsumeConcurrentlyStatus.RECONSUME_LATER;
      });
    }
    consumer.start();
    return consumer::shutdown;
  }

  private static AutoCloseable startLitePull(Request request) throws Exception {
    DefaultLitePullConsumer consumer = new DefaultLitePullConsumer(request.group, request.signer());
    consumer.setNamesrvAddr(request.nameServer);
    consumer.setInstanceName(request.name);
    consumer.subscribe(request.topic, request.tags);
    consumer.start();
    AtomicBoolean stopping = new AtomicBoolean();
    Thread poller = new Thread(() -> {
      while (!stopping.get()) report(request, consumer.poll(200));
    });
    poller.start();
    return () -> {
      stopping.set(true);
      poller.join();
      consumer.shutdown();
    };
  }

  private static void reply(DefaultMQProducer replier, MessageExt question) {
    try {
      replier.send(MessageUtil.createReplyMessage(question, new String(question.getBody()).toUpperCase().getBytes()));
    } catch (Exception error) {
      throw new IllegalStateException(error);
    }
  }

  private static void report(Request request, List<MessageExt> messages) {
    for (MessageExt message : messages) Lines.emit(request.name, "received", Reports.received(message));
  }
}
