import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** SqlJob BROKERS CHECKPOINT_MS PARALLELISM: order_detail.sql on Flink at its leanest, with one JVM and heap state. */
public final class SqlJob {
    public static void main(String[] args) throws Exception {
        TableEnvironment tables = TableEnvironment.create(Configuration.fromMap(Map.of(
                "parallelism.default", args[2],
                "execution.checkpointing.interval", args[1] + " ms",
                "execution.checkpointing.dir", "file://" + System.getProperty("java.io.tmpdir") + "/checkpoints",
                "execution.buffer-timeout.interval", "20 ms",
                // A backlog covers hours in a second, so frequent watermarks keep the joins' state small.
                "pipeline.auto-watermark-interval", "50 ms",
                "pipeline.object-reuse", "true",
                "restart-strategy.type", "none")));
        String script = new String(SqlJob.class.getResourceAsStream("order_detail.sql").readAllBytes(), UTF_8)
                .replace("${brokers}", args[0])
                .replace("${run}", Long.toString(System.currentTimeMillis()));
        TableResult last = null;
        for (String statement : script.strip().split(";")) {
            last = tables.executeSql(statement);
        }
        last.await();
    }
}
