import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Sends the records of Debezium's engine to Kafka, as Kafka Connect would. Arguments: PROPERTIES BROKERS HOLD.
 *
 * <p>While the file HOLD exists, records are sent but not acknowledged, so an engine that is killed then is sure to
 * send them again.
 */
public final class Relay {
    public static void main(String[] arguments) throws Exception {
        var settings = new Properties();
        try (var reader = Files.newBufferedReader(Path.of(arguments[0]))) {
            settings.load(reader);
        }
        var producer = new KafkaProducer<>(
                Map.<String, Object>of("bootstrap.servers", arguments[1]), new StringSerializer(), new StringSerializer());
        var hold = Path.of(arguments[2]);
        DebeziumEngine.create(Json.class)
                .using(settings)
                .using((DebeziumEngine.CompletionCallback) (success, message, cause) -> stop(message, cause))
                .notifying((events, committer) -> {
                    send(producer, events);
                    if (!Files.exists(hold)) {
                        for (var event : events) {
                            committer.markProcessed(event);
                        }
                        committer.markBatchFinished();
                    }
                })
                .build()
                .run();
    }

    private static void send(KafkaProducer<String, String> producer, List<ChangeEvent<String, String>> events)
            throws InterruptedException {
        var receipts = new ArrayList<Future<?>>();
        for (var event : events) {
            receipts.add(producer.send(new ProducerRecord<>(event.destination(), event.key(), event.value())));
        }
        try {
            for (var receipt : receipts) {
                receipt.get();
            }
        } catch (ExecutionException failure) {
            stop("Kafka did not take a record", failure);
        }
    }

    private static void stop(String message, Throwable cause) {
        System.err.println(message);
        if (cause != null) {
            cause.printStackTrace();
        }
        Runtime.getRuntime().halt(1);
    }
}
