import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.Socket;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Runs members of consumer groups, each on a thread, as processHost in groups_hosts_test.go describes.
 * Its arguments are the bootstrap servers, the topic and the test's port.
 */
public class Members {
    private static final Set<String> wanted = ConcurrentHashMap.newKeySet();
    private static PrintStream reports;

    public static void main(String[] args) throws Exception {
        try (var socket = new Socket("127.0.0.1", Integer.parseInt(args[2]))) {
            reports = new PrintStream(socket.getOutputStream(), true, UTF_8);
            var orders = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8));
            for (String line; (line = orders.readLine()) != null; ) {
                var words = line.split(" ");
                var member = words[1] + " " + words[2];
                if (words[0].equals("leave")) {
                    wanted.remove(member);
                    continue;
                }
                wanted.add(member);
                var thread = new Thread(() -> consume(member, args[1], settings(args[0], words[1], words[3])));
                thread.setUncaughtExceptionHandler((failed, cause) -> {
                    cause.printStackTrace();
                    reports.println("failed " + member + " " + cause);
                });
                thread.setDaemon(true);
                thread.start();
            }
        }
    }

    private static Map<String, Object> settings(String bootstrap, String group, String way) {
        var settings = new HashMap<String, Object>(Map.of(
            "bootstrap.servers", bootstrap, "group.id", group, "enable.auto.commit", false, "auto.offset.reset", "earliest"));
        if (way.equals("consumer")) {
            settings.put("group.protocol", "consumer");
        } else {
            settings.putAll(Map.of(
                "group.protocol", "classic", "session.timeout.ms", 15_000, "heartbeat.interval.ms", 300,
                "partition.assignment.strategy", List.of(way.equals("eager") ? RangeAssignor.class : CooperativeStickyAssignor.class)));
        }
        return settings;
    }

    private static void consume(String member, String topic, Map<String, Object> settings) {
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (wanted.contains(member)) {
                var records = consumer.poll(Duration.ofMillis(200));
                if (records.isEmpty()) {
                    continue;
                }
                records.forEach(r -> reports.println("read " + member + " " + r.partition() + " " + r.offset() + " " + r.value()));
                try {
                    consumer.commitSync(records.nextOffsets());
                } catch (CommitFailedException | RebalanceInProgressException | RetriableException refused) {
                    System.err.println(member + ": " + refused);
                    continue;
                }
                records.nextOffsets().forEach((p, next) -> reports.println("committed " + member + " " + p.partition() + " " + next.offset()));
            }
        }
    }
}
