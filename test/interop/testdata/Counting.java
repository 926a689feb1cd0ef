import static org.apache.kafka.common.config.ConfigDef.Importance.HIGH;
import static org.apache.kafka.connect.data.Schema.STRING_SCHEMA;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** A source connector. Each task counts up to a limit under a key of its own, and goes on from its stored offset. */
public class Counting extends SourceConnector {
    private Map<String, String> settings;

    @Override public String version() { return "1"; }
    @Override public void start(Map<String, String> settings) { this.settings = settings; }
    @Override public void stop() {}
    @Override public Class<? extends Task> taskClass() { return Counter.class; }
    @Override public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> settings) { return ExactlyOnceSupport.SUPPORTED; }

    @Override
    public ConfigDef config() {
        return new ConfigDef()
            .define("topic", ConfigDef.Type.STRING, HIGH, "Where the numbers go.")
            .define("limit", ConfigDef.Type.LONG, HIGH, "The last number.");
    }

    @Override
    public List<Map<String, String>> taskConfigs(int count) {
        var all = new ArrayList<Map<String, String>>();
        for (int i = 0; i < count; i++) {
            var one = new HashMap<>(settings);
            one.put("key", "task" + i);
            all.add(one);
        }
        return all;
    }

    public static class Counter extends SourceTask {
        private String topic;
        private String key;
        private long last;
        private long limit;

        @Override public String version() { return "1"; }
        @Override public void stop() {}

        @Override
        public void start(Map<String, String> settings) {
            topic = settings.get("topic");
            key = settings.get("key");
            limit = Long.parseLong(settings.get("limit"));
            var stored = context.offsetStorageReader().offset(Map.of("key", key));
            last = stored == null ? 0 : (Long) stored.get("last");
        }

        @Override
        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(50);
            var records = new ArrayList<SourceRecord>();
            while (last < limit && records.size() < 10) {
                last++;
                records.add(new SourceRecord(
                    Map.of("key", key), Map.of("last", last), topic, STRING_SCHEMA, key, STRING_SCHEMA, Long.toString(last)));
            }
            return records;
        }
    }
}
