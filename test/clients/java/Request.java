import java.util.List;
import java.util.Map;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.RPCHook;

/** One line of input. driver.ts says which fields each operation has. */
class Request {
  int id;
  String op;
  String name;
  String nameServer;
  Keys keys;
  String group;
  boolean tls;
  boolean trace;
  boolean transactional;
  boolean impatient;

  String mode;
  List<Draft> messages;
  Queue queue;

  String topic;
  String kind;
  String tags;
  String sql;
  boolean replying;
  String from;
  String timestamp;
  boolean broadcast;
  boolean failing;
  int retryLimit;

  String by;
  String value;
  long offset;
  int queues;
  List<String> args;

  record Keys(String accessKey, String secretKey) {}

  record Queue(String brokerName, int queueId) {}

  record Draft(String body, String tag, String key, Map<String, String> properties, int delayLevel, long deliverAt) {}

  RPCHook signer() {
    return new AclClientRPCHook(new SessionCredentials(keys.accessKey(), keys.secretKey()));
  }

  MessageQueue messageQueue() {
    return new MessageQueue(topic, queue.brokerName(), queue.queueId());
  }
}
