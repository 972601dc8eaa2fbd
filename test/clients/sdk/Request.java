import java.util.List;
import java.util.Map;

/** One line of input. driver.ts says which fields each operation has. */
class Request {
  int id;
  String op;
  String name;
  String nameServer;
  Keys keys;
  String group;
  String topic;
  String kind;
  String tags;
  String sql;
  String mode;
  List<Draft> messages;

  record Keys(String accessKey, String secretKey) {}

  record Draft(String body, String tag, String messageGroup, Map<String, String> properties, long deliverAt) {}
}
