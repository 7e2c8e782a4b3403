// A JVM takes SIGSEGV in the course of normal work: for null checks, safepoints and full stacks.
public class Faults {
  static int descend(int depth) {
    return descend(depth + 1) + 1;
  }

  static int count() {
    int caught = 0;
    String[] words = {"word", null};
    for (int round = 0; round < 3_000_000; round++) {
      try {
        caught += words[round % 5000 == 4999 ? 1 : 0].length() - 4;
      } catch (NullPointerException expected) {
        caught++;
      }
    }
    try {
      descend(0);
    } catch (StackOverflowError expected) {
      caught++;
    }
    return caught;
  }

  public static void main(String[] arguments) throws Exception {
    Thread other = new Thread(() -> System.out.println("caught " + count()));
    other.start();
    other.join();
    System.gc();
    System.out.println("caught " + count());
    System.out.println("child " + new ProcessBuilder("true").start().waitFor());
    Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("shut down")));
    new ProcessBuilder("sh", "-c", "kill " + ProcessHandle.current().pid()).start();
    Thread.sleep(30_000);
  }
}
