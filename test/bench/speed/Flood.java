import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;

/**
 * RocketMQ's producer on many threads. Arguments: topic, threads, access key, secret key. Each line of input is a
 * round's length in milliseconds, and is answered with a line that has each send's time in microseconds.
 */
public class Flood {
  public static void main(String[] args) throws Exception {
    var producer = new DefaultMQProducer("producers", new AclClientRPCHook(new SessionCredentials(args[2], args[3])));
    producer.setRetryTimesWhenSendFailed(0);
    producer.setSendMsgTimeout(30_000);
    producer.start();
    byte[] body = new byte[1024];
    new Random().nextBytes(body);
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      long end = System.nanoTime() + Long.parseLong(line) * 1_000_000;
      List<Thread> threads = new ArrayList<>();
      List<StringBuilder> times = new ArrayList<>();
      for (int count = Integer.parseInt(args[1]); count > 0; count--) {
        var own = new StringBuilder();
        times.add(own);
        threads.add(new Thread(() -> sendUntil(end, producer, args[0], body, own)));
      }
      threads.forEach(Thread::start);
      for (Thread thread : threads) thread.join();
      System.out.println("times" + String.join("", times));
    }
    System.exit(0);
  }

  static void sendUntil(long end, DefaultMQProducer producer, String topic, byte[] body, StringBuilder times) {
    try {
      for (long start; (start = System.nanoTime()) < end; ) {
        SendStatus status = producer.send(new Message(topic, body)).getSendStatus();
        if (status != SendStatus.SEND_OK) throw new IllegalStateException(status.name());
        times.append(' ').append((System.nanoTime() - start) / 1000);
      }
    } catch (Exception error) {
      error.printStackTrace();
      System.exit(1);
    }
  }
}
