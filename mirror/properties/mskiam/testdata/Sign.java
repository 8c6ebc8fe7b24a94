import java.io.FileInputStream;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import javax.security.auth.callback.Callback;
import javax.security.sasl.Sasl;
import org.apache.kafka.common.config.types.Password;
import org.apache.kafka.common.security.JaasContext;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerTokenCallback;

/** Takes pairs of a client file and a broker's host, and prints for each what AWS's library would log in with. It connects to nothing. */
public class Sign {
    public static void main(String[] args) throws Exception {
        for (int i = 0; i < args.length; i += 2) {
            var file = new Properties();
            try (var in = new FileInputStream(args[i])) {
                file.load(in);
            }
            // The library reads the clock twice, and gives a lifetime of 899 seconds if a second ends in between.
            String message;
            do {
                message = sign(file, args[i + 1]);
            } while (!message.matches(".*\"x-amz-expires\":\"900\".*") && !decoded(message).contains("X-Amz-Expires=900"));
            System.out.println(message);
        }
        System.exit(0);
    }

    static String decoded(String message) {
        return message.startsWith("{") ? "" : new String(java.util.Base64.getUrlDecoder().decode(message));
    }

    static String sign(Properties file, String host) throws Exception {
        var mechanism = file.getProperty("sasl.mechanism");
        var entries = JaasContext.loadClientContext(Map.of("sasl.jaas.config", new Password(file.getProperty("sasl.jaas.config")))).configurationEntries();
        var handler = (AuthenticateCallbackHandler) Class.forName(file.getProperty("sasl.client.callback.handler.class")).getConstructor().newInstance();
        handler.configure(Map.of(), mechanism, entries);
        if (mechanism.equals("OAUTHBEARER")) {
            var callback = new OAuthBearerTokenCallback();
            handler.handle(new Callback[] {callback});
            return callback.token().value();
        }
        Class.forName(entries.get(0).getLoginModuleName());
        return new String(Sasl.createSaslClient(new String[] {mechanism}, null, "kafka", host, new HashMap<>(), handler).evaluateChallenge(new byte[0]));
    }
}
