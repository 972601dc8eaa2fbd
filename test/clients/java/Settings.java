import java.util.List;
import org.apache.rocketmq.client.consumer.AllocateMessageQueueStrategy;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageQueue;

/** The settings that the plain driver and the Spring driver share. All are public settings of the client. */
class Settings {
  /** Above the default of 3 s, as many clients start at once on a small machine. */
  static final int TIMEOUT_MS = 15_000;

  static void apply(Request request, DefaultMQProducer producer) {
    producer.setInstanceName(request.name);
    if (request.impatient) return;
    producer.setSendMsgTimeout(TIMEOUT_MS);
    producer.setMqClientApiTimeout(TIMEOUT_MS);
    // A broker can check back only with a producer that it has had a heartbeat from.
    if (request.transactional) producer.setHeartbeatBrokerInterval(2000);
  }

  static void apply(Request request, DefaultMQPushConsumer consumer) {
    consumer.setInstanceName(request.name);
    consumer.setMqClientApiTimeout(TIMEOUT_MS);
    consumer.setConsumeThreadMin(2);
    consumer.setAwaitTerminationMillisWhenShutdown(5000);
    consumer.setConsumeFromWhere(
        switch (request.from) {
          case "first" -> ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET;
          case "time" -> ConsumeFromWhere.CONSUME_FROM_TIMESTAMP;
          default -> ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET;
        });
    if (request.timestamp != null) consumer.setConsumeTimestamp(request.timestamp);
    if (request.kind.equals("ordered")) consumer.setAllocateMessageQueueStrategy(new ClaimAll(request.name));
  }

  /** Every member wants every queue, so that nothing but the broker's locks keeps them apart. */
  record ClaimAll(String name) implements AllocateMessageQueueStrategy {
    public List<MessageQueue> allocate(String group, String self, List<MessageQueue> all, List<String> members) {
      Lines.emit(name, "claimed", all.get(0).getTopic());
      return all;
    }

    public String getName() {
      return "ALL";
    }
  }
}
