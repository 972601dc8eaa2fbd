import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;

/** Answers JSON lines, each on a thread of its own, until standard input closes. */
class Lines {
  interface Handler {
    Object handle(Request request) throws Exception;
  }

  static final Object DONE = Map.of();
  private static final Gson JSON = new Gson();
  private static final PrintStream OUT =
      new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);

  static void serve(Handler handler) throws Exception {
    System.setOut(System.err);
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      Request request = JSON.fromJson(line, Request.class);
      new Thread(() -> answer(request, handler)).start();
    }
    Runtime.getRuntime().halt(0);
  }

  /** Tells of something that happened to the producer or consumer with this name. */
  static void emit(String name, String event, Object value) {
    print(Map.of("name", name, "event", event, "value", value));
  }

  private static void answer(Request request, Handler handler) {
    try {
      print(Map.of("id", request.id, "result", handler.handle(request)));
    } catch (Throwable error) {
      StringBuilder causes = new StringBuilder();
      for (Throwable it = error; it != null; it = it.getCause()) causes.append(it).append('\n');
      print(Map.of("id", request.id, "error", causes.toString()));
    }
  }

  private static void print(Object line) {
    OUT.println(JSON.toJson(line));
  }
}
