import java.io.FileReader;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.state.Stores;

/** Keeps the balances of accounts. A transfer has an ID as its key, and "FROM TO AMOUNT" as its value. */
public class Bank {
    public static void main(String[] args) throws Exception {
        Properties settings = new Properties();
        try (FileReader file = new FileReader(args[0])) {
            settings.load(file);
        }
        String name = settings.getProperty("application.id");
        var text = Serdes.String();
        StreamsBuilder builder = new StreamsBuilder();
        KStream<String, String> transfers = builder.stream(name + ".transfers", Consumed.with(text, text));
        transfers.to(name + ".posted", Produced.with(text, text));
        transfers
            .flatMap((id, transfer) -> {
                String[] fields = transfer.split(" ");
                return List.of(KeyValue.pair(fields[0], "-" + fields[2]), KeyValue.pair(fields[1], fields[2]));
            })
            .groupByKey(Grouped.with("postings", text, text))
            .reduce(
                (balance, amount) -> Long.toString(Long.parseLong(balance) + Long.parseLong(amount)),
                Materialized.<String, String>as(Stores.inMemoryKeyValueStore("balances")).withKeySerde(text).withValueSerde(text))
            .toStream()
            .to(name + ".balances", Produced.with(text, text));

        KafkaStreams streams = new KafkaStreams(builder.build(), settings);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(Duration.ofSeconds(20))));
        streams.start();
    }
}
