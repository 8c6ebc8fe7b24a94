import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;

/** Reads an expression from each line, and prints a 1 or a 0 for each argument: whether the expression matches it. */
public class Match {
    public static void main(String[] names) throws Exception {
        StringBuilder answers = new StringBuilder();
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            try {
                Pattern pattern = Pattern.compile(line);
                for (String name : names) {
                    answers.append(pattern.matcher(name).matches() ? '1' : '0');
                }
            } catch (PatternSyntaxException e) {
                answers.append("refused");
            }
            answers.append('\n');
        });
        System.out.print(answers);
    }
}
