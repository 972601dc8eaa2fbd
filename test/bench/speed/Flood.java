import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.remoting.protocol.SerializeType;

/**
 * RocketMQ's producer on many threads. A round is asked for with: milliseconds, topic, threads, messages in a send,
 * JSON or ROCKETMQ, name server, and any access key and secret key. The answer has each send's time in microseconds.
 */
public class Flood {
  static final Map<String, DefaultMQProducer> producers = new HashMap<>();

  public static void main(String[] args) {
    Rounds.serve(Flood::round);
  }

  static String round(String[] words) throws Exception {
    // The client reads this from a property once, and one warm process serves both kinds of header.
    var headers = RemotingCommand.class.getDeclaredField("serializeTypeConfigInThisServer");
    headers.setAccessible(true);
    headers.set(null, SerializeType.valueOf(words[4]));
    if (!producers.containsKey(words[5])) producers.put(words[5], start(words));
    var producer = producers.get(words[5]);
    int batch = Integer.parseInt(words[3]);
    long end = Rounds.nanosAfter(words[0]);
    List<Thread> threads = new ArrayList<>();
    List<StringBuilder> times = new ArrayList<>();
    for (int count = Integer.parseInt(words[2]); count > 0; count--) {
      var own = new StringBuilder();
      times.add(own);
      threads.add(new Thread(() -> sendUntil(end, producer, words[1], batch, own)));
    }
    threads.forEach(Thread::start);
    for (Thread thread : threads) thread.join();
    return String.join("", times);
  }

  static DefaultMQProducer start(String[] words) throws Exception {
    var hook = words.length > 6 ? new AclClientRPCHook(new SessionCredentials(words[6], words[7])) : null;
    var producer = new DefaultMQProducer("producers", hook);
    producer.setNamesrvAddr(words[5]);
    producer.setRetryTimesWhenSendFailed(0);
    producer.setSendMsgTimeout(30_000);
    producer.start();
    return producer;
  }

  static void sendUntil(long end, DefaultMQProducer producer, String topic, int batch, StringBuilder times) {
    try {
      for (long start; (start = System.nanoTime()) < end; ) {
        SendStatus status = send(producer, topic, batch).getSendStatus();
        if (status != SendStatus.SEND_OK) throw new IllegalStateException(status.name());
        times.append(' ').append((System.nanoTime() - start) / 1000);
      }
    } catch (Exception error) {
      Rounds.fail(error);
    }
  }

  static SendResult send(DefaultMQProducer producer, String topic, int batch) throws Exception {
    if (batch == 1) return producer.send(new Message(topic, Rounds.BODY));
    List<Message> messages = new ArrayList<>(batch);
    while (messages.size() < batch) messages.add(new Message(topic, Rounds.BODY));
    return producer.send(messages);
  }
}
