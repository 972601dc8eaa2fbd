import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;

class Producers {
  static DefaultMQProducer start(Request request) throws Exception {
    DefaultMQProducer producer;
    if (request.transactional) {
      TransactionMQProducer transactional = new TransactionMQProducer(request.group, request.signer());
      transactional.setTransactionListener(new AsTheMessageSays(request.name));
      producer = transactional;
    } else {
      producer = new DefaultMQProducer(request.group, request.signer(), request.trace, null);
    }
    producer.setNamesrvAddr(request.nameServer);
    producer.setUseTLS(request.tls);
    Settings.apply(request, producer);
    producer.start();
    return producer;
  }

  static Object send(DefaultMQProducer producer, Request request) throws Exception {
    List<Message> messages = request.messages.stream().map(it -> message(request.topic, it)).toList();
    Message message = messages.get(0);
    if (request.queue != null) return Reports.sent(producer.send(message, request.messageQueue()));
    return switch (request.mode) {
      case "batch" -> Reports.sent(producer.send(messages));
      case "transaction" -> Reports.sent(producer.sendMessageInTransaction(message, null));
      case "request" -> new String(producer.request(message, 20_000).getBody(), StandardCharsets.UTF_8);
      case "async" -> {
        Reports.Outcome outcome = new Reports.Outcome();
        producer.send(message, outcome);
        yield Reports.sent(outcome.get());
      }
      case "oneway" -> {
        producer.sendOneway(message);
        yield Lines.DONE;
      }
      default -> Reports.sent(producer.send(message));
    };
  }

  private static Message message(String topic, Request.Draft draft) {
    Message message = new Message(topic, draft.tag(), draft.key(), draft.body().getBytes(StandardCharsets.UTF_8));
    if (draft.properties() != null) draft.properties().forEach(message::putUserProperty);
    if (draft.delayLevel() > 0) message.setDelayTimeLevel(draft.delayLevel());
    // What setDeliverTimeMs does in 5.x. 4.9 has no such method.
    if (draft.deliverAt() > 0) MessageAccessor.putProperty(message, "TIMER_DELIVER_MS", "" + draft.deliverAt());
    return message;
  }

  record AsTheMessageSays(String name) implements TransactionListener {
    public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
      return state(message.getUserProperty("local"));
    }

    public LocalTransactionState checkLocalTransaction(MessageExt message) {
      Lines.emit(name, "checked", Reports.received(message));
      return state(message.getUserProperty("check"));
    }

    private static LocalTransactionState state(String outcome) {
      return switch (outcome) {
        case "commit" -> LocalTransactionState.COMMIT_MESSAGE;
        case "rollback" -> LocalTransactionState.ROLLBACK_MESSAGE;
        default -> LocalTransactionState.UNKNOW;
      };
    }
  }
}
