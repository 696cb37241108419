/** The template of the classes that Scenes loads and unloads. */
public class Passing00 implements Runnable {
    static volatile long sink;

    static long spin(long x) {
        for (long i = 0; i != 2000; i += 2) x = x * 31 + (x >>> 7);
        return x;
    }

    public void run() {
        long end = System.nanoTime() + Long.getLong("millis") * 1000000;
        while (System.nanoTime() < end) sink = spin(sink);
    }
}
