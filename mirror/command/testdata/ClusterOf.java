import java.io.BufferedReader;
import java.io.FileInputStream;
import java.io.InputStreamReader;
import java.util.Properties;
import org.apache.kafka.clients.admin.Admin;

/** Reads the path of a .properties file from each line, and prints the ID of the cluster that it logs in to, or why it cannot. */
public class ClusterOf {
    public static void main(String[] args) throws Exception {
        var paths = new BufferedReader(new InputStreamReader(System.in));
        for (String path; (path = paths.readLine()) != null; ) {
            System.out.println(clusterOf(path));
        }
    }

    static String clusterOf(String path) {
        try (var file = new FileInputStream(path)) {
            var settings = new Properties();
            settings.load(file);
            try (var admin = Admin.create(settings)) {
                return admin.describeCluster().clusterId().get();
            }
        } catch (Exception failure) {
            var causes = new StringBuilder("refused");
            for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
                causes.append(": ").append(cause);
            }
            return causes.toString().replace('\n', ' ');
        }
    }
}
