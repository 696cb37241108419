/** Spins in main(), middle() and inner(). It prints a line when they have had time to be compiled. */
public class Hot {
    static volatile int sink;

    static void inner() {
        for (int i = 0; i < 1000; i++) sink += i;
    }

    static void middle() {
        inner();
        sink++;
    }

    public static void main(String[] arguments) {
        for (long i = 0; ; i++) {
            middle();
            if (i == 20000) System.out.println("warm");
        }
    }
}
