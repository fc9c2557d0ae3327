/* Model.java's native methods. They fit any model that was exported with the default prefix. */
#include <jni.h>
#include <string.h>

#include "model.h"

/* JNI's own strings are not quite UTF-8, so Java decodes these. */
static jbyteArray bytes_of(JNIEnv *env, const char *text) {
  jsize length = (jsize)strlen(text);
  jbyteArray bytes = (*env)->NewByteArray(env, length);
  if (bytes) (*env)->SetByteArrayRegion(env, bytes, 0, length, (const jbyte *)text);
  return bytes;
}

/* One that is missing, or not direct, is left null, which the model refuses. */
static headrace_output buffer_at(JNIEnv *env, jobjectArray buffers, int index) {
  headrace_output found = {NULL, 1};
  if (index >= (*env)->GetArrayLength(env, buffers)) return found;
  jobject buffer = (*env)->GetObjectArrayElement(env, buffers, index);
  jlong bytes = buffer ? (*env)->GetDirectBufferCapacity(env, buffer) : -1;
  if (bytes >= 0) found = (headrace_output){(*env)->GetDirectBufferAddress(env, buffer), bytes};
  (*env)->DeleteLocalRef(env, buffer);
  return found;
}

JNIEXPORT jbyteArray JNICALL Java_Model_outputName(JNIEnv *env, jclass model, jint index) {
  return bytes_of(env, model_output(index)->name);
}

JNIEXPORT jlongArray JNICALL Java_Model_outputBytes(JNIEnv *env, jclass model, jobjectArray given) {
  size_t batch = 1;
  for (int n = 0; n < MODEL_INPUTS; n++)
    if (model_input(n)->batched) batch = buffer_at(env, given, n).bytes / model_input(n)->bytes;
  jlongArray sizes = (*env)->NewLongArray(env, MODEL_OUTPUTS);
  for (int n = 0; sizes && n < MODEL_OUTPUTS; n++) {
    jlong size = (jlong)(model_output(n)->bytes * (model_output(n)->batched ? batch : 1));
    (*env)->SetLongArrayRegion(env, sizes, n, 1, &size);
  }
  return sizes;
}

JNIEXPORT jbyteArray JNICALL Java_Model_runInto(JNIEnv *env, jclass model, jobjectArray given,
                                                jobjectArray results) {
  headrace_input inputs[MODEL_INPUTS + 1];
  headrace_output outputs[MODEL_OUTPUTS];
  for (int n = 0; n < MODEL_INPUTS; n++) {
    headrace_output buffer = buffer_at(env, given, n);
    inputs[n] = (headrace_input){buffer.data, buffer.bytes};
  }
  for (int n = 0; n < MODEL_OUTPUTS; n++) outputs[n] = buffer_at(env, results, n);
  const char *message;
  return model_run(inputs, outputs, &message) == HEADRACE_OK ? NULL : bytes_of(env, message);
}
