import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.ConfigException;
import org.apache.kafka.server.config.AbstractKafkaConfig;

/** Reads lines of KEY=VALUE, and says of each whether Kafka's definition of that broker key takes it. */
public class ValueProbe {
    public static void main(String[] args) {
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            String[] pair = line.split("=", 2);
            System.out.println(takes(AbstractKafkaConfig.CONFIG_DEF.configKeys().get(pair[0]), pair[1]));
        });
    }

    static boolean takes(ConfigDef.ConfigKey key, String value) {
        ConfigDef alone = new ConfigDef().define(key);
        try {
            alone.parse(java.util.Map.of(key.name, value));
            return true;
        } catch (ConfigException refused) {
            return false;
        }
    }
}
