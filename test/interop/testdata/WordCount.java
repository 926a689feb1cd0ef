import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Materialized;

/**
 * Counts the words of the topic "sentences", and writes every new count to "counts".
 * Its arguments are the bootstrap servers, the application's id, the instance's name and the folder for its state.
 */
public class WordCount {
    public static void main(String[] args) {
        var builder = new StreamsBuilder();
        builder.<String, String>stream("sentences")
            .flatMapValues(sentence -> List.of(sentence.split(" ")))
            .groupBy((key, word) -> word)
            .count(Materialized.as("totals"))
            .toStream()
            .mapValues(count -> count.toString())
            .to("counts");

        var settings = new Properties();
        settings.putAll(Map.of(
            "bootstrap.servers", args[0], "application.id", args[1], "group.instance.id", args[2], "state.dir", args[3],
            "processing.guarantee", "exactly_once_v2", "replication.factor", 3, "statestore.cache.max.bytes", 0,
            "heartbeat.interval.ms", 300,
            "default.key.serde", Serdes.StringSerde.class, "default.value.serde", Serdes.StringSerde.class));
        var streams = new KafkaStreams(builder.build(), settings);
        // Nothing that befalls one broker may stop the application.
        streams.setStateListener((state, before) -> {
            System.out.println("state " + state);
            if (state == KafkaStreams.State.PENDING_ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
    }
}
