import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.Logger;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.autoconfigure.RocketMQAutoConfiguration;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.slf4j.LoggerFactory;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;

/** Drives the Spring Boot starter. Each producer and consumer is a Spring Boot application of its own. */
public class SpringDriver {
  private static final Map<String, RocketMQTemplate> TEMPLATES = new ConcurrentHashMap<>();
  private static final Map<String, AutoCloseable> RUNNING = new ConcurrentHashMap<>();

  @ImportAutoConfiguration(RocketMQAutoConfiguration.class)
  static class Application {}

  public static void main(String[] args) throws Exception {
    // Applications that start at once cannot each set up the JVM's one logger.
    System.setProperty("org.springframework.boot.logging.LoggingSystem", "none");
    ((Logger) LoggerFactory.getLogger(Logger.ROOT_LOGGER_NAME)).setLevel(Level.WARN);
    Lines.serve(SpringDriver::handle);
  }

  private static Object handle(Request request) throws Exception {
    switch (request.op) {
      case "producer" -> RUNNING.put(request.name, startProducer(request));
      case "consumer" ->
          RUNNING.put(
              request.name,
              request.kind.equals("lite") ? startPolling(request) : run(request, "consumer", Listeners.of(request)));
      case "stop" -> RUNNING.remove(request.name).close();
      case "send" -> {
        return Templates.send(TEMPLATES.get(request.name), request);
      }
      default -> throw new IllegalArgumentException(request.op);
    }
    return Lines.DONE;
  }

  private static AutoCloseable startProducer(Request request) {
    ConfigurableApplicationContext context =
        request.transactional
            ? run(request, "producer", Templates.Tuner.class, Templates.AsTheMessageSays.class)
            : run(request, "producer", Templates.Tuner.class);
    RocketMQTemplate template = context.getBean(RocketMQTemplate.class);
    template.setMessageQueueSelector(Templates::selectQueue);
    TEMPLATES.put(request.name, template);
    return context;
  }

  private static AutoCloseable startPolling(Request request) {
    ConfigurableApplicationContext context = run(request, "pull-consumer");
    RocketMQTemplate template = context.getBean(RocketMQTemplate.class);
    AtomicBoolean stopping = new AtomicBoolean();
    Thread poller = new Thread(() -> {
      while (!stopping.get()) {
        for (MessageExt message : template.receive(MessageExt.class, 200)) {
          Lines.emit(request.name, "received", Reports.received(message));
        }
      }
    });
    poller.start();
    return () -> {
      stopping.set(true);
      poller.join();
      context.close();
    };
  }

  /** `section` is the part of the starter's properties that the request fills. */
  private static ConfigurableApplicationContext run(Request request, String section, Class<?>... beans) {
    Map<String, Object> properties = new HashMap<>();
    String prefix = "rocketmq." + section + ".";
    properties.put("spring.main.banner-mode", "off");
    properties.put("rocketmq.name-server", request.nameServer);
    properties.put(prefix + "group", request.group);
    properties.put(prefix + "instance-name", request.name);
    properties.put(prefix + "access-key", request.keys.accessKey());
    properties.put(prefix + "secret-key", request.keys.secretKey());
    properties.put(prefix + "tls-enable", request.tls);
    properties.put(prefix + "enable-msg-trace", request.trace);
    if (request.topic != null) {
      // With rocketmq.consumer.group and .topic, the starter would add a pull consumer to the listener's group.
      String subscription = section.equals("consumer") ? "listener." : prefix;
      properties.put(subscription + "topic", request.topic);
      properties.put(subscription + "selector-expression", request.tags);
    }
    return new SpringApplicationBuilder(Application.class)
        .sources(beans)
        .properties(properties)
        .initializers(context -> context.getBeanFactory().registerSingleton("request", request))
        .registerShutdownHook(false)
        .run();
  }
}
