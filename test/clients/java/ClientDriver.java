import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.rocketmq.client.producer.DefaultMQProducer;

/** Drives the Java remoting client. The same source compiles against 4.9 and 5.x. */
public class ClientDriver {
  private static final Map<String, DefaultMQProducer> PRODUCERS = new ConcurrentHashMap<>();
  private static final Map<String, AutoCloseable> RUNNING = new ConcurrentHashMap<>();

  public static void main(String[] args) throws Exception {
    Lines.serve(ClientDriver::handle);
  }

  private static Object handle(Request request) throws Exception {
    switch (request.op) {
      case "producer" -> {
        DefaultMQProducer producer = Producers.start(request);
        PRODUCERS.put(request.name, producer);
        RUNNING.put(request.name, producer::shutdown);
      }
      case "consumer" -> RUNNING.put(request.name, Consumers.start(request));
      case "stop" -> RUNNING.remove(request.name).close();
      case "send" -> {
        return Producers.send(PRODUCERS.get(request.name), request);
      }
      case "find" -> {
        return Queries.find(PRODUCERS.get(request.name), request);
      }
      case "read" -> {
        return Queries.read(request);
      }
      default -> throw new IllegalArgumentException(request.op);
    }
    return Lines.DONE;
  }
}
