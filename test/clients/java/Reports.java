import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Turns what a client returns into the shapes in driver.ts. */
class Reports {
  record Sent(String id, String offsetId, Request.Queue queue, long queueOffset) {}

  record Received(
      String id,
      String topic,
      String body,
      Map<String, String> properties,
      Request.Queue queue,
      long queueOffset,
      int reconsumeTimes,
      int storeSize,
      long at) {}

  /** The outcome of an asynchronous send. */
  static class Outcome extends CompletableFuture<SendResult> implements SendCallback {
    public void onSuccess(SendResult result) {
      complete(result);
    }

    public void onException(Throwable error) {
      completeExceptionally(error);
    }
  }

  static Sent sent(SendResult result) {
    if (result.getSendStatus() != SendStatus.SEND_OK) throw new IllegalStateException(result.toString());
    MessageQueue queue = result.getMessageQueue();
    return new Sent(
        result.getMsgId(),
        result.getOffsetMsgId(),
        new Request.Queue(queue.getBrokerName(), queue.getQueueId()),
        result.getQueueOffset());
  }

  static Received received(MessageExt message) {
    return new Received(
        message.getMsgId(),
        message.getTopic(),
        new String(message.getBody(), StandardCharsets.UTF_8),
        message.getProperties(),
        new Request.Queue(message.getBrokerName(), message.getQueueId()),
        message.getQueueOffset(),
        message.getReconsumeTimes(),
        message.getStoreSize(),
        System.currentTimeMillis());
  }
}
