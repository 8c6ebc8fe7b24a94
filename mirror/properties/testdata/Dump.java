import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;

/** Reads one file in hex a line, and prints what java.util.Properties makes of it as hex pairs, or "refused". */
public class Dump {
    public static void main(String[] args) throws IOException {
        var input = new BufferedReader(new InputStreamReader(System.in));
        var output = new StringBuilder();
        for (String line; (line = input.readLine()) != null; output.append('\n')) {
            var properties = new Properties();
            try {
                properties.load(new ByteArrayInputStream(HexFormat.of().parseHex(line)));
            } catch (IllegalArgumentException e) {
                output.append("refused");
                continue;
            }
            properties.forEach((key, value) -> output.append(hex(key)).append('=').append(hex(value)).append(' '));
        }
        System.out.print(output);
    }

    static String hex(Object text) {
        var whole = new StringBuilder();
        text.toString().codePoints().forEach(c -> whole.appendCodePoint(c >= 0xD800 && c <= 0xDFFF ? 0xFFFD : c));
        return HexFormat.of().formatHex(whole.toString().getBytes(StandardCharsets.UTF_8));
    }
}
