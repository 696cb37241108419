import java.io.InputStream;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MutableCallSite;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntUnaryOperator;
import java.util.zip.CRC32;

/** Plays the scene that its first argument names, for ever. It prints a line once it is warm. */
public class Scenes {
    static volatile long sink;
    static volatile Object garbage;

    /** A loop that is not counted keeps its safepoint, so the JVM knows whose it is even when inlined. */
    static long inner(long x, long n) {
        for (long i = 0; i < n; i += 1 + (x & 1)) x = x * 31 + (x >>> 7) + 1; // the line of inner
        return x;
    }

    static long middle(long x) {
        return inner(x, 2000) + 1; // the line of middle
    }

    static long outer(long x) {
        return middle(x) + 1;
    }

    static void chain() {
        for (int i = 0; ; i++) {
            sink = outer(sink);
            if (i == 8000) System.out.println("warm");
        }
    }

    /** Is called once, so only on-stack replacement gets it compiled. */
    static void loop() {
        System.out.println("warm");
        for (long x = 1; x != 0; ) x = (x * 31 + (x >>> 7)) | 1;
    }

    interface Shape {
        int sides(int x);
    }

    abstract static class Polygon implements Shape {
        abstract int corners(int x);
    }

    static class Three extends Polygon {
        public int sides(int x) { return x + 3; }
        int corners(int x) { return x + 3; }
    }

    static class Four extends Polygon {
        public int sides(int x) { return x + 4; }
        int corners(int x) { return leaf(x) + 4; }
    }

    static class Five extends Polygon {
        public int sides(int x) { return slow(x, 1, 2, 3, 4, 5, 6, 7); }
        int corners(int x) { return x + 5; }
    }

    static int leaf(int x) {
        return x + 1;
    }

    /** The test keeps this one interpreted. Some of its arguments go on the stack. */
    static int slow(int x, int a, int b, int c, int d, int e, int f, int g) {
        return leaf(x + g);
    }

    static int dispatch(Shape shape, Polygon polygon, int x) {
        return shape.sides(x) + polygon.corners(x);
    }

    /** Spends its time on the way into methods and out of them. */
    static void calls() {
        Polygon[] polygons = {new Three(), new Four(), new Five()};
        for (int i = 0, x = 0; ; i++) {
            x = dispatch(polygons[i % 3], polygons[(i + 1) % 3], x);
            if (i == 300000) System.out.println("warm");
            if (i == Integer.MAX_VALUE - 1) i = 300001;
        }
    }

    static void copy(byte[] from, byte[] to) {
        System.arraycopy(from, 0, to, 0, from.length);
    }

    static void sum(CRC32 crc, byte[] bytes) {
        crc.update(bytes, 0, bytes.length);
    }

    static void hash(MessageDigest digest, byte[] bytes) {
        digest.update(bytes);
    }

    static void intrinsics() throws Exception {
        MessageDigest[] digests = {MessageDigest.getInstance("SHA-512"), MessageDigest.getInstance("MD5")};
        byte[] block = new byte[256];
        byte[] from = new byte[8192], to = new byte[8192];
        CRC32 crc = new CRC32();
        for (long i = 0; ; i++) {
            copy(from, to);
            sum(crc, to);
            hash(digests[(int) i & 1], block);
            if (i == 30000) System.out.println("warm");
        }
    }

    /** Spins in C, then calls back(). */
    static native long across(long x);

    static long back(long x) {
        return inner(x, 2000);
    }

    static void jni() {
        for (int i = 0; ; i++) {
            sink = across(sink);
            if (i == 8000) System.out.println("warm");
        }
    }

    static final MutableCallSite SITE = new MutableCallSite(MethodHandles.constant(long.class, 2000L));
    static final MethodHandle ROUNDS = SITE.dynamicInvoker();

    static long work(long x) throws Throwable {
        return inner(x, (long) ROUNDS.invokeExact());
    }

    static void heavy() throws Throwable {
        for (int i = 0; i < 30; i++) sink = work(sink);
    }

    static void light() throws Throwable {
        for (int i = 0; i < 10; i++) sink = work(sink);
    }

    static void ratio() throws Throwable {
        for (int i = 0; ; i++) {
            heavy();
            light();
            if (i == 300) System.out.println("warm");
        }
    }

    /** Each new target throws away the code of work() and of its callers, also while it runs. */
    static void disturb() {
        try {
            for (; ; Thread.sleep(40)) {
                for (int i = 0; i < 200; i++) garbage = new byte[32768];
                SITE.setTarget(MethodHandles.constant(long.class, 2000L));
            }
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    static class Loader extends ClassLoader {
        Runnable make(byte[] bytes) throws ReflectiveOperationException {
            return (Runnable) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static void descend(int depth, Runnable task) {
        if (depth > 0) descend(depth - 1, task);
        else task.run();
    }

    /** Classes that differ only in their names follow each other, so each gets the memory of one that has
     * gone, or if they are kept, that of its compiled code. The depth of the stack tells which is running. */
    static void succeed(boolean keep) throws Exception {
        List<Runnable> kept = new ArrayList<>();
        String template;
        try (InputStream in = Scenes.class.getResourceAsStream("Passing00.class")) {
            template = new String(in.readAllBytes(), StandardCharsets.ISO_8859_1);
        }
        System.out.println("warm");
        for (int i = 0; ; i = (i + 1) % 100) {
            String renamed = template.replace("Passing00", "Passing" + i / 10 + i % 10);
            System.setProperty("millis", i % 4 == 3 && !keep ? "1200" : "60");
            kept.add(new Loader().make(renamed.getBytes(StandardCharsets.ISO_8859_1)));
            descend(i, kept.get(kept.size() - 1));
            if (!keep) kept.clear();
            System.gc();
            System.gc();
        }
    }

    static void lambda() throws Throwable {
        byte[] bytes = Scenes.class.getResourceAsStream("Passing00.class").readAllBytes();
        Class<?> hidden = MethodHandles.lookup().defineHiddenClass(bytes, true).lookupClass();
        Runnable task = (Runnable) hidden.getConstructor().newInstance();
        IntUnaryOperator operator = x -> {
            task.run();
            return x;
        };
        System.setProperty("millis", "1000");
        System.out.println("warm");
        for (; ; ) operator.applyAsInt(0);
    }

    /** Changes what the JVM's tables say of it. */
    static native void disguise(boolean version);

    public static void main(String[] arguments) throws Throwable {
        if (arguments.length > 1) System.load(arguments[1]);
        switch (arguments[0]) {
            case "chain" -> chain();
            case "loop" -> loop();
            case "calls" -> calls();
            case "intrinsics" -> intrinsics();
            case "jni" -> jni();
            case "ratio" -> ratio();
            case "disturbed" -> {
                new Thread(Scenes::disturb).start();
                ratio();
            }
            case "unload" -> succeed(false);
            case "recompile" -> succeed(true);
            case "lambda" -> lambda();
            default -> {
                disguise(arguments[0].equals("version"));
                chain();
            }
        }
    }
}
