package securetest;

import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.security.Provider;
import java.security.Security;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.Subject;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.CallbackHandler;
import javax.security.auth.login.AppConfigurationEntry;
import javax.security.auth.spi.LoginModule;
import javax.security.sasl.SaslServer;
import javax.security.sasl.SaslServerFactory;
import org.apache.kafka.common.errors.SaslAuthenticationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Lets a broker take both of MSK's IAM logins. It asks the test's stand-in for AWS who has signed each. */
class IAMPlugin {
    static final String MECHANISM = "AWS_MSK_IAM";

    record Signer(String value, String principalName, long lifetimeMs) implements OAuthBearerToken {
        public Set<String> scope() { return Set.of(); }
        public Long startTimeMs() { return null; }

        static Signer of(String message) {
            try {
                var request = (HttpURLConnection) URI.create(System.getProperty("securetest.verifier")).toURL().openConnection(Proxy.NO_PROXY);
                request.setDoOutput(true);
                request.getOutputStream().write(message.getBytes());
                var fields = new String(request.getInputStream().readAllBytes()).split(" ");
                return new Signer(message, fields[0], Long.parseLong(fields[1]));
            } catch (IOException refused) {
                throw new SaslAuthenticationException("Access denied");
            }
        }
    }

    public static class Tokens implements AuthenticateCallbackHandler {
        public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {}
        public void close() {}

        public void handle(Callback[] callbacks) {
            if (callbacks[0] instanceof OAuthBearerValidatorCallback callback) {
                callback.token(Signer.of(callback.tokenValue()));
            }
        }
    }

    public static class Module implements LoginModule {
        static {
            Security.addProvider(new Provider("securetest", "1", "") {{ put("SaslServerFactory." + MECHANISM, Server.class.getName()); }});
        }

        public void initialize(Subject subject, CallbackHandler handler, Map<String, ?> state, Map<String, ?> options) {}
        public boolean login() { return true; }
        public boolean commit() { return true; }
        public boolean abort() { return false; }
        public boolean logout() { return true; }
    }

    public static class Server implements SaslServerFactory, SaslServer {
        Signer signer;

        public SaslServer createSaslServer(String mechanism, String protocol, String host, Map<String, ?> options, CallbackHandler handler) {
            return new Server();
        }

        public byte[] evaluateResponse(byte[] message) {
            signer = Signer.of(new String(message));
            return "{\"version\":\"2020_10_22\",\"request-id\":\"1\"}".getBytes();
        }

        /** Kafka ends a session at this time, unless the client logs in again. */
        public Object getNegotiatedProperty(String name) { return name.equals("CREDENTIAL.LIFETIME.MS") ? signer.lifetimeMs() : null; }

        public String[] getMechanismNames(Map<String, ?> options) { return new String[] {MECHANISM}; }
        public String getMechanismName() { return MECHANISM; }
        public boolean isComplete() { return signer != null; }
        public String getAuthorizationID() { return signer.principalName(); }
        public byte[] unwrap(byte[] bytes, int offset, int length) { throw new IllegalStateException(); }
        public byte[] wrap(byte[] bytes, int offset, int length) { throw new IllegalStateException(); }
        public void dispose() {}
    }
}
