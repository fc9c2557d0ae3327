/* Usage: c_runner LIBRARY THREADS CALLERS. Runs a library on what is on the standard input.
 *
 * That is a size and the bytes for each input. It writes the dtype, rank, shape and bytes of each
 * output. Several callers run the model at once, over and over, and must all agree. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

enum { MOST = 256, REPEATS = 10, DISAGREE = 100 };

static __typeof__(model_run) *run;
static __typeof__(model_input) *input, *output;
static headrace_input inputs[MOST];
static headrace_output first[MOST];
static size_t batch = 1;

static void run_into(headrace_output *outputs) {
  const char *message;
  for (int n = 0; output(n); n++) {
    outputs[n].bytes = output(n)->bytes * (output(n)->batched ? batch : 1);
    outputs[n].data = malloc(outputs[n].bytes);
  }
  int status = run(inputs, outputs, &message);
  if (status) fputs(message, stderr), exit(status);
}

static void *run_again(void *unused) {
  headrace_output again[MOST];
  for (int repeat = 0; repeat < REPEATS; repeat++) {
    run_into(again);
    for (int n = 0; output(n); n++) {
      if (memcmp(again[n].data, first[n].data, first[n].bytes)) exit(DISAGREE);
      free(again[n].data);
    }
  }
  return unused;
}

static void put(int64_t number) { fwrite(&number, sizeof number, 1, stdout); }

int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW);
  if (!library) fputs(dlerror(), stderr), abort();
  run = dlsym(library, "model_run");
  input = dlsym(library, "model_input"), output = dlsym(library, "model_output");
  ((__typeof__(model_set_threads) *)dlsym(library, "model_set_threads"))(atoi(argv[2]));
  for (int n = 0; input(n) && fread(&inputs[n].bytes, sizeof(size_t), 1, stdin); n++) {
    void *data = malloc(inputs[n].bytes);
    if (fread(data, 1, inputs[n].bytes, stdin) != inputs[n].bytes) abort();
    inputs[n].data = data;
    if (input(n)->batched) batch = inputs[n].bytes / input(n)->bytes;
  }
  run_into(first);
  pthread_t callers[MOST];
  for (int n = 0; n < atoi(argv[3]); n++) pthread_create(&callers[n], NULL, run_again, NULL);
  for (int n = 0; n < atoi(argv[3]); n++) pthread_join(callers[n], NULL);
  for (int n = 0; output(n); n++) {
    put(output(n)->dtype), put(output(n)->rank);
    for (int axis = 0; axis < output(n)->rank; axis++)
      put(output(n)->shape[axis] < 0 ? (int64_t)batch : output(n)->shape[axis]);
    fwrite(first[n].data, 1, first[n].bytes, stdout);
  }
  return dlclose(library);
}
