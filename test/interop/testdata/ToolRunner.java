import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.Socket;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs the main methods of Kafka's tools one after another, to save starting a JVM for each.
 * It connects to the loopback port that is its argument, and answers each line of JSON there.
 */
public class ToolRunner {
    public record Request(String mainClass, String[] args, String input) {}

    public record Result(int status, String output) {}

    public static void main(String[] args) throws Exception {
        var output = new ByteArrayOutputStream();
        var console = new PrintStream(output, true, UTF_8);
        var json = new ObjectMapper();
        try (var socket = new Socket(InetAddress.getByName("127.0.0.1"), Integer.parseInt(args[0]))) {
            var requests = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8));
            System.setOut(console);
            System.setErr(console);
            for (String line; (line = requests.readLine()) != null; output.reset()) {
                int status = run(json.readValue(line, Request.class));
                socket.getOutputStream().write(json.writeValueAsBytes(new Result(status, output.toString(UTF_8))));
            }
        }
    }

    /** Returns the status with which the tool's process would have exited. */
    private static int run(Request request) throws Exception {
        System.setIn(new ByteArrayInputStream(request.input().getBytes(UTF_8)));
        var status = new CompletableFuture<Integer>();
        // Like a real exit, this never returns. An exception would be caught by the tool, as a failure.
        Exit.setExitProcedure((code, message) -> {
            status.complete(code);
            while (true) {
                LockSupport.park();
            }
        });
        var tool = new Thread(() -> {
            try {
                Class.forName(request.mainClass()).getMethod("main", String[].class).invoke(null, (Object) request.args());
                status.complete(0);
            } catch (Throwable uncaught) {
                uncaught.printStackTrace();
                status.complete(1);
            }
        });
        tool.setDaemon(true);
        tool.start();
        return status.get();
    }
}
