import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Random;

/** Answers each line of input with a line that begins with "answer". A failure on any thread ends the process. */
public class Rounds {
  interface Handler {
    String answer(String[] words) throws Exception;
  }

  static final byte[] BODY = new byte[1024];

  static void serve(Handler handler) {
    new Random().nextBytes(BODY);
    var input = new BufferedReader(new InputStreamReader(System.in));
    try {
      for (String line; (line = input.readLine()) != null; )
        System.out.println("answer" + handler.answer(line.split(" ")));
    } catch (Exception error) {
      fail(error);
    }
    System.exit(0);
  }

  static long nanosAfter(String milliseconds) {
    return System.nanoTime() + Long.parseLong(milliseconds) * 1_000_000;
  }

  static void fail(Exception error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }
}
