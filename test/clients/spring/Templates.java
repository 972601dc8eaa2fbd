import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.spring.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.apache.rocketmq.spring.support.RocketMQHeaders;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;

/** Sends through RocketMQTemplate. */
class Templates {
  static Object send(RocketMQTemplate template, Request request) throws Exception {
    List<Message<String>> messages = request.messages.stream().map(Templates::message).toList();
    Message<String> message = messages.get(0);
    Request.Draft draft = request.messages.get(0);
    String to = draft.tag() == null ? request.topic : request.topic + ":" + draft.tag();
    if (request.queue != null) {
      String hashKey = request.queue.brokerName() + "/" + request.queue.queueId();
      return Reports.sent(template.syncSendOrderly(to, message, hashKey));
    }
    if (draft.deliverAt() > 0) return Reports.sent(template.syncSendDeliverTimeMills(to, message, draft.deliverAt()));
    return switch (request.mode) {
      case "batch" -> Reports.sent(template.syncSend(to, messages));
      case "transaction" -> Reports.sent(template.sendMessageInTransaction(to, message, null));
      case "async" -> {
        Reports.Outcome outcome = new Reports.Outcome();
        template.asyncSend(to, message, outcome);
        yield Reports.sent(outcome.get());
      }
      case "oneway" -> {
        template.sendOneWay(to, message);
        yield Lines.DONE;
      }
      default -> Reports.sent(template.syncSend(to, message, Settings.TIMEOUT_MS, draft.delayLevel()));
    };
  }

  static MessageQueue selectQueue(List<MessageQueue> queues, Object message, Object hashKey) {
    return queues.stream().filter(it -> hashKey.equals(it.getBrokerName() + "/" + it.getQueueId())).findAny().get();
  }

  private static Message<String> message(Request.Draft draft) {
    return MessageBuilder.withPayload(draft.body())
        .copyHeaders(draft.properties())
        .setHeader(RocketMQHeaders.KEYS, draft.key())
        .build();
  }

  /** Applies the settings that the starter has no properties for. */
  static class Tuner implements BeanPostProcessor {
    @Autowired Request request;

    public Object postProcessAfterInitialization(Object bean, String name) {
      if (bean instanceof DefaultMQProducer producer) Settings.apply(request, producer);
      return bean;
    }
  }

  @RocketMQTransactionListener
  @SuppressWarnings("rawtypes")
  static class AsTheMessageSays implements RocketMQLocalTransactionListener {
    @Autowired Request request;

    public RocketMQLocalTransactionState executeLocalTransaction(Message message, Object argument) {
      return state(message, "local");
    }

    public RocketMQLocalTransactionState checkLocalTransaction(Message message) {
      String body = new String((byte[]) message.getPayload(), StandardCharsets.UTF_8);
      Object topic = message.getHeaders().get(RocketMQHeaders.PREFIX + RocketMQHeaders.TOPIC);
      Lines.emit(request.name, "checked", Map.of("topic", topic, "body", body, "at", System.currentTimeMillis()));
      return state(message, "check");
    }

    private static RocketMQLocalTransactionState state(Message message, String header) {
      return RocketMQLocalTransactionState.valueOf(message.getHeaders().get(header, String.class).toUpperCase());
    }
  }
}
