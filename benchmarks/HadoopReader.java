import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.zip.CRC32;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.io.ArrayWritable;
import org.apache.hadoop.io.DataOutputBuffer;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.io.SequenceFile.Reader;
import org.apache.hadoop.io.SequenceFile.Writer;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.util.ReflectionUtils;

/**
 * Usage: HadoopReader SOURCE TARGET COMPRESSION CODEC_CLASS
 *
 * <p>Copies SOURCE to TARGET with Hadoop's writer, and prints the number of records and the byte sum
 * and CRC32 of their contents. For each line of input it then reads TARGET, and prints the CPU
 * seconds of that pass.
 *
 * <p>Hadoop gets its fastest ordinary use: a warm JIT, a large buffer, no .crc file, and one key
 * and value object for all records. Text is not decoded, and the collector's threads are not timed.
 */
public class HadoopReader {
  static final long WARM_UP_NANOS = 2_000_000_000L;
  static final Configuration CONF = new Configuration();

  public static class Words extends ArrayWritable {
    public Words() {
      super(Text.class);
    }
  }

  interface Visitor {
    void visit(Writable key, Writable value) throws Exception;
  }

  public static void main(String[] args) throws Exception {
    CONF.set("fs.file.impl", RawLocalFileSystem.class.getName());
    CONF.setInt("io.file.buffer.size", 1 << 16);
    Path target = new Path(args[1]);
    copy(new Path(args[0]), target, args[2], args[3]);

    String digest = scan(target) + " " + digest(target);
    long warm = System.nanoTime() + WARM_UP_NANOS;
    while (System.nanoTime() < warm) {
      scan(target);
    }
    System.out.println(digest);
    var requests = new BufferedReader(new InputStreamReader(System.in));
    while (requests.readLine() != null) {
      System.out.println(timeScan(target) / 1e9);
    }
  }

  static long timeScan(Path file) throws Exception {
    var clock = ManagementFactory.getThreadMXBean();
    long start = clock.getCurrentThreadCpuTime();
    scan(file);
    return clock.getCurrentThreadCpuTime() - start;
  }

  static long scan(Path file) throws Exception {
    long records = 0;
    try (var reader = new Reader(CONF, Reader.file(file))) {
      Writable key = make(reader.getKeyClass());
      Writable value = make(reader.getValueClass());
      while (reader.next(key, value)) {
        records++;
      }
    }
    return records;
  }

  static void copy(Path source, Path target, String compression, String codec) throws Exception {
    var type = SequenceFile.CompressionType.valueOf(compression);
    try (var reader = new Reader(CONF, Reader.file(source));
        var writer =
            SequenceFile.createWriter(
                CONF,
                Writer.file(target),
                Writer.keyClass(reader.getKeyClass()),
                Writer.valueClass(reader.getValueClass()),
                Writer.compression(type, HadoopReader.<CompressionCodec>make(Class.forName(codec))))) {
      visit(reader, writer::append);
    }
  }

  static String digest(Path file) throws Exception {
    var bytes = new DataOutputBuffer();
    try (var reader = new Reader(CONF, Reader.file(file))) {
      visit(
          reader,
          (key, value) -> {
            key.write(bytes);
            value.write(bytes);
          });
    }
    var crc = new CRC32();
    crc.update(bytes.getData(), 0, bytes.getLength());
    long sum = 0;
    for (int i = 0; i < bytes.getLength(); i++) {
      sum += bytes.getData()[i] & 0xFF;
    }
    return sum + " " + crc.getValue();
  }

  static void visit(Reader reader, Visitor visitor) throws Exception {
    Writable key = make(reader.getKeyClass());
    Writable value = make(reader.getValueClass());
    while (reader.next(key, value)) {
      visitor.visit(key, value);
    }
  }

  @SuppressWarnings("unchecked")
  static <T> T make(Class<?> type) {
    return (T) ReflectionUtils.newInstance(type, CONF);
  }
}
