import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.tools.DumpLogSegments;

/**
 * All the Java work of TestRecords, to save starting a JVM for each part. It takes a job from the file that is
 * its first argument, and writes its own topic. It reads all topics into the file that is its second argument, and
 * prints what DumpLogSegments makes of their segments.
 */
public class RecordsClient {
    public record Header(String key, byte[] value) {}

    public record Message(byte[] key, byte[] value, List<Header> headers) {}

    /** Partition i of the topic gets the messages at i, with the codec at i. */
    public record Job(
            String bootstrap, String topic, List<String> codecs, List<List<Message>> messages, List<String> topics, String dir) {}

    public static void main(String[] args) throws Exception {
        var json = new ObjectMapper();
        var job = json.readValue(new File(args[0]), Job.class);
        for (int partition = 0; partition < job.codecs().size(); partition++) {
            write(job, partition);
        }
        json.writeValue(new File(args[1]), read(job));
        try (var files = Files.walk(Path.of(job.dir()))) {
            var segments = files.map(Path::toString).filter(path -> path.matches(".*/records-[^/]*/\\d+\\.log")).toList();
            DumpLogSegments.main(new String[] {"--deep-iteration", "--files", String.join(",", segments)});
        }
    }

    private static void write(Job job, int partition) throws Exception {
        Map<String, Object> config = Map.of("bootstrap.servers", job.bootstrap(), "compression.type", job.codecs().get(partition));
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            var sent = new ArrayList<Future<?>>();
            for (var message : job.messages().get(partition)) {
                var record = new ProducerRecord<>(job.topic(), partition, message.key(), message.value());
                if (message.headers() != null) {
                    message.headers().forEach(header -> record.headers().add(header.key(), header.value()));
                }
                sent.add(producer.send(record));
            }
            for (var result : sent) {
                result.get();
            }
        }
    }

    /** Returns the messages by topic and partition. */
    private static Map<String, Map<Integer, List<Message>>> read(Job job) {
        var partitions = new ArrayList<TopicPartition>();
        for (var topic : job.topics()) {
            for (int partition = 0; partition < job.codecs().size(); partition++) {
                partitions.add(new TopicPartition(topic, partition));
            }
        }
        var found = new HashMap<String, Map<Integer, List<Message>>>();
        Map<String, Object> config = Map.of("bootstrap.servers", job.bootstrap());
        try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            var deadline = Instant.now().plusSeconds(60);
            while (Instant.now().isBefore(deadline) && partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    var headers = new ArrayList<Header>();
                    record.headers().forEach(header -> headers.add(new Header(header.key(), header.value())));
                    found.computeIfAbsent(record.topic(), topic -> new HashMap<>())
                            .computeIfAbsent(record.partition(), partition -> new ArrayList<>())
                            .add(new Message(record.key(), record.value(), headers.isEmpty() ? null : headers));
                }
            }
        }
        return found;
    }
}
