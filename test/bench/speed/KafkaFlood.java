import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Kafka's producer, which makes its own batches. Arguments: address, copies, partitions, messages in a batch. It takes
 * "create TOPIC FLUSH", "stored TOPIC" and "send MILLISECONDS TOPIC BATCHES_IN_FLIGHT". The last is answered with the
 * time in microseconds of one message for each batch's worth.
 */
public class KafkaFlood {
  /** A record takes up to this much beside its value, so that a whole batch fits. */
  static final int RECORD_OVERHEAD_BYTES = 12;

  static int copies, partitions, batch;
  static Admin admin;
  static KafkaProducer<byte[], byte[]> producer;

  public static void main(String[] args) {
    copies = Integer.parseInt(args[1]);
    partitions = Integer.parseInt(args[2]);
    batch = Integer.parseInt(args[3]);
    admin = Admin.create(Map.of("bootstrap.servers", args[0]));
    int batchBytes = batch * (Rounds.BODY.length + RECORD_OVERHEAD_BYTES);
    Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "acks", "all", "batch.size", batchBytes);
    producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    Rounds.serve(words -> switch (words[0]) {
      case "create" -> create(words[1], words[2].equals("Sync"));
      case "stored" -> " " + stored(words[1]);
      default -> send(Rounds.nanosAfter(words[1]), words[2], batch * Integer.parseInt(words[3]));
    });
  }

  static String create(String topic, boolean flushes) throws Exception {
    while (admin.describeCluster().nodes().get().size() < copies) Thread.sleep(100);
    var settings = Map.of("min.insync.replicas", "" + copies, "flush.messages", "" + (flushes ? 1 : Long.MAX_VALUE));
    admin.createTopics(List.of(new NewTopic(topic, partitions, (short) copies).configs(settings))).all().get();
    // If a new partition refuses its first batch and takes the second, the producer tries the first in vain for ever.
    for (int partition = 0; partition < partitions; partition++)
      producer.send(new ProducerRecord<>(topic, partition, null, Rounds.BODY)).get();
    return "";
  }

  /** Counts the messages that every copy has. */
  static long stored(String topic) throws Exception {
    var ends = IntStream.range(0, partitions).boxed()
        .collect(Collectors.toMap(it -> new TopicPartition(topic, it), it -> OffsetSpec.latest()));
    return admin.listOffsets(ends).all().get().values().stream().mapToLong(it -> it.offset()).sum();
  }

  static String send(long end, String topic, int inFlight) throws Exception {
    var room = new Semaphore(inFlight);
    var times = new StringBuffer();
    Callback answered = (place, error) -> {
      if (error != null) Rounds.fail(error);
      room.release();
    };
    while (System.nanoTime() < end) {
      room.acquire(batch);
      long start = System.nanoTime();
      for (int count = 1; count < batch; count++) producer.send(new ProducerRecord<>(topic, Rounds.BODY), answered);
      producer.send(new ProducerRecord<>(topic, Rounds.BODY), (place, error) -> {
        times.append(' ').append((System.nanoTime() - start) / 1000);
        answered.onCompletion(place, error);
      });
    }
    producer.flush();
    room.acquire(inFlight);
    return times.toString();
  }
}
