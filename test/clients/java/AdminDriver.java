import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentSkipListSet;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Runs mqadmin's commands in one JVM, and prepares and watches scenarios through the admin API. */
public class AdminDriver {
  private static final PrintStream LOG = System.err;
  private static final Object CONSOLE = new Object();
  private static DefaultMQAdminExt admin;

  public static void main(String[] args) throws Exception {
    Lines.serve(request -> switch (request.op) {
      case "mqadmin" -> mqadmin(request);
      case "createTopic" -> createTopic(request);
      case "brokersOf" ->
          admin(request).examineTopicRouteInfo(request.topic).getQueueDatas().stream()
              .map(it -> it.getBrokerName()).sorted().toList();
      case "committed" ->
          admin(request).examineConsumeStats(request.group, request.topic).getOffsetTable().values().stream()
              .mapToLong(it -> it.getConsumerOffset()).sum();
      default -> throw new IllegalArgumentException(request.op);
    });
  }

  /** Commands print to the console, so they take turns. The log gets the request codes that 5.x sent. */
  private static String mqadmin(Request request) throws Exception {
    ByteArrayOutputStream output = new ByteArrayOutputStream();
    CodeRecorder recorder = new CodeRecorder(request.signer(), new ConcurrentSkipListSet<>());
    synchronized (CONSOLE) {
      // 4.9 ignores the hook that it is given, and takes its keys from this file.
      Files.writeString(
          Path.of("conf/tools.yml"),
          "accessKey: '%s'\nsecretKey: '%s'\n".formatted(request.keys.accessKey(), request.keys.secretKey()));
      forgetCommands();
      System.setOut(new PrintStream(output, true, StandardCharsets.UTF_8));
      System.setErr(System.out);
      try {
        MQAdminStartup.main0(request.args.toArray(String[]::new), recorder);
      } finally {
        System.setOut(LOG);
        System.setErr(LOG);
      }
    }
    String text = output.toString(StandardCharsets.UTF_8);
    LOG.printf("mqadmin %s sent %s%n%s%n", String.join(" ", request.args), recorder.codes(), text);
    return text;
  }

  /** mqadmin expects a new JVM each time: some commands keep a client that they have shut down. */
  private static void forgetCommands() throws Exception {
    for (Field field : MQAdminStartup.class.getDeclaredFields()) {
      field.setAccessible(true);
      if (field.get(null) instanceof List<?> commands) commands.clear();
    }
  }

  private static Object createTopic(Request request) throws Exception {
    for (var broker : admin(request).examineBrokerClusterInfo().getBrokerAddrTable().values()) {
      TopicConfig config = new TopicConfig(request.topic, request.queues, request.queues, 6);
      admin(request).createAndUpdateTopicConfig(broker.selectBrokerAddr(), config);
    }
    return Lines.DONE;
  }

  private static synchronized DefaultMQAdminExt admin(Request request) throws Exception {
    if (admin != null) return admin;
    DefaultMQAdminExt started = new DefaultMQAdminExt(request.signer(), Settings.TIMEOUT_MS);
    started.setNamesrvAddr(request.nameServer);
    started.setInstanceName("setup");
    started.start();
    return admin = started;
  }

  record CodeRecorder(RPCHook signer, Set<Integer> codes) implements RPCHook {
    public void doBeforeRequest(String address, RemotingCommand request) {
      codes.add(request.getCode());
      signer.doBeforeRequest(address, request);
    }

    public void doAfterResponse(String address, RemotingCommand request, RemotingCommand response) {}
  }
}
