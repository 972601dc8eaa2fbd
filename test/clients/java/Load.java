import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.RPCHook;

/**
 * Runs a stock client with its default settings until standard input closes, and prints a line for each
 * outcome. Options are system properties that begin with "driver.".
 */
public class Load {
  static final String TOPIC = option("topic", "");
  static volatile boolean stopping;

  public static void main(String[] args) throws Exception {
    String accessKey = option("accessKey", "");
    RPCHook hook =
        accessKey.isEmpty() ? null : new AclClientRPCHook(new SessionCredentials(accessKey, option("secretKey", "")));
    switch (option("role", "")) {
      case "producer" -> produce(hook);
      case "push" -> consumeByPush(hook);
      default -> throw new IllegalArgumentException("unknown role");
    }
    System.exit(0);
  }

  static void produce(RPCHook hook) throws Exception {
    DefaultMQProducer producer = new DefaultMQProducer("producers", hook);
    int timeoutMs = Integer.parseInt(option("timeoutMs", "" + producer.getSendMsgTimeout()));
    producer.setSendMsgTimeout(timeoutMs);
    producer.setMqClientApiTimeout(timeoutMs);
    producer.start();
    stopWithInput();
    int count = Integer.parseInt(option("count", "" + Integer.MAX_VALUE));
    AtomicInteger next = new AtomicInteger();
    List<Thread> threads = new ArrayList<>();
    for (int t = 0; t < Integer.parseInt(option("threads", "1")); t++) {
      threads.add(new Thread(() -> {
        for (int n; !stopping && (n = next.getAndIncrement()) < count; ) send(producer, option("prefix", "m") + n);
      }));
    }
    threads.forEach(Thread::start);
    for (Thread thread : threads) thread.join();
    producer.shutdown();
  }

  static void send(DefaultMQProducer producer, String id) {
    try {
      SendStatus status = producer.send(message(id)).getSendStatus();
      System.out.println(status == SendStatus.SEND_OK ? "acknowledged " + id : "failed " + status);
    } catch (Exception error) {
      fail(error);
    }
  }

  static Message message(String id) {
    Message message = new Message(TOPIC, "", id, id.getBytes(StandardCharsets.UTF_8));
    message.putUserProperty("note", "grüße, 世界");
    return message;
  }

  static void fail(Throwable error) {
    System.out.println("failed " + (error + " " + error.getCause()).replace('\n', ' '));
  }

  static void consumeByPush(RPCHook hook) throws Exception {
    DefaultMQPushConsumer consumer =
        new DefaultMQPushConsumer(option("group", ""), hook, new AllocateMessageQueueAveragely());
    consumer.subscribe(TOPIC, "*");
    consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
      messages.forEach(Load::receive);
      return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
    });
    consumer.start();
    stopWithInput().join();
    consumer.setAwaitTerminationMillisWhenShutdown(5000);
    consumer.shutdown();
  }

  static void receive(MessageExt message) {
    String id = new String(message.getBody(), StandardCharsets.UTF_8);
    boolean whole = id.equals(message.getKeys()) && "grüße, 世界".equals(message.getUserProperty("note"));
    System.out.println((whole || message.getKeys() == null ? "received " : "failed damaged ") + id);
  }

  static Thread stopWithInput() {
    System.out.println("started -");
    Thread watcher = new Thread(() -> {
      try {
        System.in.readAllBytes();
      } catch (java.io.IOException error) {
        fail(error);
      }
      stopping = true;
    });
    watcher.start();
    return watcher;
  }

  static String option(String name, String fallback) {
    return System.getProperty("driver." + name, fallback);
  }
}
