import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** Drives the Java SDK for the gRPC API. It uses TLS, as it does by default. */
public class SdkDriver {
  private static final ClientServiceProvider SDK = ClientServiceProvider.loadService();
  private static final Map<String, Producer> PRODUCERS = new ConcurrentHashMap<>();

  public static void main(String[] args) throws Exception {
    Lines.serve(request -> {
      switch (request.op) {
        case "producer" -> PRODUCERS.put(request.name, startProducer(request));
        case "consumer" -> startConsumer(request);
        case "send" -> send(PRODUCERS.get(request.name), request);
        default -> throw new IllegalArgumentException(request.op);
      }
      return Lines.DONE;
    });
  }

  private static ClientConfiguration configure(Request request) {
    return ClientConfiguration.newBuilder()
        .setEndpoints(request.nameServer)
        .setRequestTimeout(Duration.ofSeconds(15))
        .setCredentialProvider(new StaticSessionCredentialsProvider(request.keys.accessKey(), request.keys.secretKey()))
        .build();
  }

  private static Producer startProducer(Request request) throws Exception {
    return SDK.newProducerBuilder()
        .setClientConfiguration(configure(request))
        .setTopics(request.topic)
        .setTransactionChecker(message -> {
          report(request.name, "checked", message);
          return TransactionResolution.COMMIT;
        })
        .build();
  }

  private static void send(Producer producer, Request request) throws Exception {
    Request.Draft draft = request.messages.get(0);
    Map<String, String> properties = draft.properties() == null ? Map.of() : draft.properties();
    MessageBuilder message = SDK.newMessageBuilder().setTopic(request.topic).setBody(draft.body().getBytes(StandardCharsets.UTF_8));
    if (draft.tag() != null) message.setTag(draft.tag());
    if (draft.messageGroup() != null) message.setMessageGroup(draft.messageGroup());
    if (draft.deliverAt() > 0) message.setDeliveryTimestamp(draft.deliverAt());
    properties.forEach(message::addProperty);
    if (!request.mode.equals("transaction")) {
      producer.send(message.build());
      return;
    }
    Transaction transaction = producer.beginTransaction();
    producer.send(message.build(), transaction);
    if ("commit".equals(properties.get("local"))) transaction.commit();
    if ("rollback".equals(properties.get("local"))) transaction.rollback();
  }

  private static void startConsumer(Request request) throws Exception {
    Map<String, FilterExpression> subscription = Map.of(
        request.topic,
        request.sql == null ? new FilterExpression(request.tags) : new FilterExpression(request.sql, FilterExpressionType.SQL92));
    if (request.kind.equals("push")) {
      SDK.newPushConsumerBuilder()
          .setClientConfiguration(configure(request))
          .setConsumerGroup(request.group)
          .setSubscriptionExpressions(subscription)
          .setMessageListener(message -> report(request.name, "received", message) ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE)
          .build();
      return;
    }
    SimpleConsumer consumer = SDK.newSimpleConsumerBuilder()
        .setClientConfiguration(configure(request))
        .setConsumerGroup(request.group)
        .setSubscriptionExpressions(subscription)
        .setAwaitDuration(Duration.ofSeconds(20))
        .build();
    new Thread(() -> keepReceiving(request.name, consumer)).start();
  }

  private static void keepReceiving(String name, SimpleConsumer consumer) {
    for (;;) {
      try {
        for (MessageView message : consumer.receive(16, Duration.ofSeconds(3))) {
          if (report(name, "received", message)) consumer.ack(message);
        }
      } catch (Exception error) {
        System.err.println(error);
        java.util.concurrent.locks.LockSupport.parkNanos(100_000_000);
      }
    }
  }

  /** Returns whether the message is to be acknowledged. */
  private static boolean report(String name, String event, MessageView message) {
    String body = StandardCharsets.UTF_8.decode(message.getBody()).toString();
    Lines.emit(name, event, Map.of(
        "topic", message.getTopic(),
        "tag", message.getTag().orElse(""),
        "body", body,
        "properties", message.getProperties(),
        "reconsumeTimes", message.getDeliveryAttempt() - 1,
        "at", System.currentTimeMillis()));
    return !body.startsWith("fail");
  }
}
