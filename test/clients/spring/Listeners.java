import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.annotation.ConsumeMode;
import org.apache.rocketmq.spring.annotation.MessageModel;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQPushConsumerLifecycleListener;
import org.springframework.beans.factory.annotation.Autowired;

/** A class for each kind of listener, as only an annotation's strings can come from properties. */
class Listeners {
  private static final String GROUP = "${rocketmq.consumer.group}";
  private static final String TOPIC = "${listener.topic}";
  private static final String TAGS = "${listener.selector-expression}";

  static Class<?> of(Request request) {
    if (request.kind.equals("ordered")) return Ordered.class;
    if (request.broadcast) return Broadcast.class;
    if (request.failing) return Failing.class;
    if (request.trace) return Traced.class;
    return request.tls ? Encrypted.class : Plain.class;
  }

  abstract static class Reporting implements RocketMQListener<MessageExt>, RocketMQPushConsumerLifecycleListener {
    @Autowired Request request;

    public void prepareStart(DefaultMQPushConsumer consumer) {
      Settings.apply(request, consumer);
    }

    public void onMessage(MessageExt message) {
      Lines.emit(request.name, "received", Reports.received(message));
      if (request.failing) throw new IllegalStateException("this listener always fails");
    }
  }

  @RocketMQMessageListener(consumerGroup = GROUP, topic = TOPIC, selectorExpression = TAGS)
  static class Plain extends Reporting {}

  @RocketMQMessageListener(consumerGroup = GROUP, topic = TOPIC, consumeMode = ConsumeMode.ORDERLY)
  static class Ordered extends Reporting {}

  @RocketMQMessageListener(consumerGroup = GROUP, topic = TOPIC, messageModel = MessageModel.BROADCASTING)
  static class Broadcast extends Reporting {}

  @RocketMQMessageListener(consumerGroup = GROUP, topic = TOPIC, maxReconsumeTimes = 2, delayLevelWhenNextConsume = 1)
  static class Failing extends Reporting {}

  @RocketMQMessageListener(consumerGroup = GROUP, topic = TOPIC, enableMsgTrace = true)
  static class Traced extends Reporting {}

  @RocketMQMessageListener(consumerGroup = GROUP, topic = TOPIC, tlsEnable = "true")
  static class Encrypted extends Reporting {}
}
