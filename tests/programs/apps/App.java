import com.sun.net.httpserver.HttpServer;
import java.lang.management.*;
import java.net.InetSocketAddress;
import java.util.*;
import java.util.concurrent.Executors;

/** See ../README.md for what a request does. */
public class App {
    static final int CHUNK_KIB = 16;
    static final List<byte[]> leaked = Collections.synchronizedList(new ArrayList<>());
    static volatile Object garbage;
    static volatile long sink;

    static byte[] chunk() { return new byte[CHUNK_KIB << 10]; }

    static void spin(long ms) {
        for (long left = ms * 1_000_000, last = System.nanoTime(); left > 0; ) {
            long x = last;
            for (int i = 0; i < 400; i++) x = x * 31 + (x >> 7);
            sink = x;
            Thread.onSpinWait();
            long now = System.nanoTime();
            if (now - last < 2_000_000) left -= now - last;
            last = now;
        }
    }

    /** Under the names that client_java gives them. */
    static String metrics() {
        MemoryMXBean memory = ManagementFactory.getMemoryMXBean();
        MemoryUsage heap = memory.getHeapMemoryUsage();
        StringBuilder text = new StringBuilder();
        line(text, "jvm_memory_used_bytes", "area", "heap", heap.getUsed());
        line(text, "jvm_memory_used_bytes", "area", "nonheap", memory.getNonHeapMemoryUsage().getUsed());
        line(text, "jvm_memory_committed_bytes", "area", "heap", heap.getCommitted());
        line(text, "jvm_memory_max_bytes", "area", "heap", heap.getMax());
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            MemoryUsage after = pool.getCollectionUsage();
            if (after != null) line(text, "jvm_memory_pool_collection_used_bytes", "pool", pool.getName(), after.getUsed());
        }
        for (GarbageCollectorMXBean gc : ManagementFactory.getGarbageCollectorMXBeans()) {
            line(text, "jvm_gc_collection_seconds_sum", "gc", gc.getName(), gc.getCollectionTime() / 1e3);
            line(text, "collections_total", "gc", gc.getName(), gc.getCollectionCount());
        }
        return text.toString();
    }

    static void line(StringBuilder text, String metric, String label, String name, double value) {
        text.append(metric).append('{').append(label).append("=\"").append(name).append("\"} ").append(value).append('\n');
    }

    public static void main(String[] args) throws Exception {
        System.out.printf("heap %d MiB, %d CPUs%n", Runtime.getRuntime().maxMemory() >> 20, Runtime.getRuntime().availableProcessors());
        byte[][] live = new byte[Integer.parseInt(System.getenv("LIVE_MIB")) * 1024 / CHUNK_KIB][];
        Arrays.setAll(live, i -> chunk());
        Random random = new Random(1);
        System.setProperty("sun.net.httpserver.nodelay", "true");
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(System.getenv("PORT"))), 512);
        server.setExecutor(Executors.newFixedThreadPool(16));
        server.createContext("/", exchange -> {
            String[] asked = exchange.getRequestURI().getPath().split("/");
            spin(Integer.parseInt(asked[1]));
            for (int n = Integer.parseInt(asked[2]) / CHUNK_KIB; n > 0; n--) garbage = chunk();
            for (int n = Integer.parseInt(asked[3]) / CHUNK_KIB; n > 0; n--) live[random.nextInt(live.length)] = chunk();
            for (int n = Integer.parseInt(asked[4]) / CHUNK_KIB; n > 0; n--) leaked.add(chunk());
            exchange.sendResponseHeaders(204, -1);
            exchange.close();
        });
        server.createContext("/metrics", exchange -> {
            byte[] text = metrics().getBytes();
            exchange.sendResponseHeaders(200, text.length);
            exchange.getResponseBody().write(text);
            exchange.close();
        });
        server.start();
    }
}
