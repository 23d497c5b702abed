package peers;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.alibaba.fastjson2.JSON;
import com.alibaba.fastjson2.JSONObject;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** FlinkPayments BROKERS CHECKPOINT_MS PARALLELISM: the lines of paid orders, as an old job for tests/moving/run. */
public final class FlinkPayments {
    static boolean isWanted(byte[] raw) {
        JSONObject change = JSON.parseObject(raw), old = change.getJSONObject("old");
        boolean isInsert = "insert".equals(change.getString("type"));
        return switch (change.getString("table")) {
            case "order_info", "order_detail" -> isInsert;
            case "payment_info" -> "1602".equals(change.getJSONObject("data").getString("payment_status"))
                    && (isInsert || old != null && old.containsKey("payment_status"));
            default -> false;
        };
    }

    static String orderId(byte[] raw) {
        JSONObject row = JSON.parseObject(raw).getJSONObject("data");
        return row.getString(row.containsKey("order_id") ? "order_id" : "id");
    }

    /** An inner join: a row goes out with the last of its order, its line and its payment. */
    static final class Join extends KeyedProcessFunction<String, byte[], Tuple3<String, byte[], byte[]>> {
        private transient ListState<byte[]> earlier;

        @Override
        public void open(OpenContext context) {
            earlier = getRuntimeContext().getListState(new ListStateDescriptor<>("changes", FlinkLogs.BYTES));
        }

        @Override
        public void processElement(byte[] raw, Context context, Collector<Tuple3<String, byte[], byte[]>> out) throws Exception {
            JSONObject change = JSON.parseObject(raw);
            for (JSONObject order : side("order_info", change)) {
                for (JSONObject line : side("order_detail", change)) {
                    for (JSONObject payment : side("payment_info", change)) {
                        long placed = line.getLongValue("ts"), paid = payment.getLongValue("ts");
                        if (Math.abs(order.getLongValue("ts") - placed) > 10 || placed < paid - 1800 || placed > paid + 5) {
                            continue;
                        }
                        JSONObject fact = JSONObject.of("user_id", order.getJSONObject("data").get("user_id"), "ts", paid);
                        List.of("id", "order_id", "sku_id", "split_total_amount").forEach(name -> fact.put(name, line.getJSONObject("data").get(name)));
                        out.collect(Tuple3.of("dwd_trade_order_payment_success", fact.getString("id").getBytes(UTF_8), JSON.toJSONBytes(fact)));
                    }
                }
            }
            earlier.add(raw);
        }

        private List<JSONObject> side(String table, JSONObject change) throws Exception {
            if (table.equals(change.getString("table"))) {
                return List.of(change);
            }
            List<JSONObject> rows = new ArrayList<>();
            earlier.get().forEach(raw -> rows.add(JSON.parseObject(raw)));
            rows.removeIf(row -> !table.equals(row.getString("table")));
            return rows;
        }
    }

    public static void main(String[] args) throws Exception {
        DataStream<byte[]> changes = Cluster.read(args[0], "topic_db", args[1], args[2]);
        changes.filter(FlinkPayments::isWanted)
                .keyBy(FlinkPayments::orderId, Types.STRING)
                .process(new Join(), Types.<Tuple3<String, byte[], byte[]>>TUPLE(Types.STRING, FlinkLogs.BYTES, FlinkLogs.BYTES))
                .sinkTo(FlinkLogs.sink(args[0]));
        changes.getExecutionEnvironment().execute();
    }
}
