// Runs an exported model of one float32 input on the numbers that it is given, from Java.
//
//   headrace export MODEL --to c -o exported
//   gcc -shared -fPIC -I exported -I "$JAVA_HOME/include" -I "$JAVA_HOME/include/linux" \
//       model_jni.c exported/libmodel.a -lm -pthread -o libmodel_jni.so
//   javac Model.java
//   java -Djava.library.path=. Model 1 2 3 4
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;

public final class Model {
  static {
    System.loadLibrary("model_jni");
  }

  private static native byte[] outputName(int index);

  /** The bytes that each output needs for inputs like these. */
  private static native long[] outputBytes(ByteBuffer[] inputs);

  /** Gives null, or what went wrong. */
  private static native byte[] runInto(ByteBuffer[] inputs, ByteBuffer[] outputs);

  public static ByteBuffer allocate(long bytes) {
    return ByteBuffer.allocateDirect(Math.toIntExact(bytes)).order(ByteOrder.nativeOrder());
  }

  /** Runs any model on the whole of some buffers from allocate. Threads may call it at once. */
  public static ByteBuffer[] run(ByteBuffer... inputs) {
    long[] sizes = outputBytes(inputs);
    ByteBuffer[] outputs = new ByteBuffer[sizes.length];
    for (int n = 0; n < sizes.length; n++) outputs[n] = allocate(sizes[n]);
    byte[] problem = runInto(inputs, outputs);
    if (problem != null) throw new IllegalArgumentException(text(problem));
    return outputs;
  }

  private static String text(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  public static void main(String[] numbers) {
    ByteBuffer input = allocate((long) Float.BYTES * numbers.length);
    for (String number : numbers) input.putFloat(Float.parseFloat(number));
    ByteBuffer[] outputs = run(input);
    for (int n = 0; n < outputs.length; n++) {
      System.out.print(text(outputName(n)));
      while (outputs[n].hasRemaining()) System.out.print(" " + outputs[n].getFloat());
      System.out.println();
    }
  }
}
