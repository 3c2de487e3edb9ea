/* For tests/python/runtime/test_exit.py: calls exit() while another thread makes calls on a device.
 * Usage: exit_program DEVICE main|thread|join */
#include <hotloop/hotloop.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kCount = 100000 };
static int32_t numbers[kCount], sums[kCount];
static const char* device;
static bool is_joined;
static atomic_bool has_called, is_over;
static pthread_t worker;

static void* work(void* unused) {
  while (!is_over) {
    if (hl_add_i32(numbers, numbers, sums, kCount, device) != HL_OK && !is_joined) abort();
    has_called = true;
  }
  return unused;
}

static void join_worker(void) {
  is_over = true;
  pthread_join(worker, NULL);
}

static void* end(void* unused) {
  (void)unused;
  while (!has_called) sched_yield();
  puts("ending");
  exit(0);
}

int main(int count, char** words) {
  if (count != 3) return 2;
  device = words[1];
  is_joined = strcmp(words[2], "join") == 0;
  if (is_joined) atexit(join_worker);
  pthread_create(&worker, NULL, work, NULL);
  if (strcmp(words[2], "thread") != 0) end(NULL);
  pthread_t ender;
  pthread_create(&ender, NULL, end, NULL);
  pthread_join(ender, NULL);
  return 2;
}
