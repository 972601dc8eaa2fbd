import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.MessageExt;

class Queries {
  static List<Reports.Received> find(DefaultMQProducer producer, Request request) throws Exception {
    List<MessageExt> found =
        switch (request.by) {
          case "key" -> producer.queryMessage(request.topic, request.value, 32, 0, Long.MAX_VALUE).getMessageList();
          // It takes an offset id or a unique key, and tells them apart by itself.
          case "id" -> List.of(producer.viewMessage(request.topic, request.value));
          default -> throw new IllegalArgumentException(request.by);
        };
    return found.stream().map(Reports::received).toList();
  }

  @SuppressWarnings("deprecation")
  static List<Reports.Received> read(Request request) throws Exception {
    DefaultMQPullConsumer consumer = new DefaultMQPullConsumer(request.group, request.signer());
    consumer.setNamesrvAddr(request.nameServer);
    consumer.setInstanceName(request.name);
    consumer.start();
    try {
      List<MessageExt> found = consumer.pull(request.messageQueue(), "*", request.offset, 1).getMsgFoundList();
      return found == null ? List.of() : found.stream().map(Reports::received).toList();
    } finally {
      consumer.shutdown();
    }
  }
}
