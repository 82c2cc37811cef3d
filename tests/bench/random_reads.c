/* random_reads VOLUME OPTIONS PATH SECONDS: keeps 16 reads of 4 KiB under way in a file of 256 MiB,
 * and prints how many were made. */

#include <fcntl.h>
#include <rdmafs.h>
#include <stdio.h>
#include <stdlib.h>

enum { kDepth = 16, kBytes = 4096, kBlocks = 65536 };

static char** words;
static rdmafs_t* fs;
static rdmafs_file_t* file;
static rdmafs_buffer_t* buffers[kDepth];
static uint64_t reads, end_ms;
static int running = kDepth;

static void require(int condition) {
  if (condition) return;
  fprintf(stderr, "random_reads: %s\n", rdmafs_error(fs));
  exit(1);
}

static void read_next(void* context, int64_t result) {
  rdmafs_buffer_t** buffer = context;
  require(result == kBytes);
  reads += *buffer != NULL;
  rdmafs_buffer_free(*buffer);
  if (uv_now(uv_default_loop()) < end_ms) {
    rdmafs_read(file, (uint64_t)(rand() % kBlocks) * kBytes, kBytes, buffer, read_next, buffer);
  } else if (--running == 0) {
    rdmafs_disconnect(fs, NULL, NULL);
  }
}

static void opened(void* context, int64_t result) {
  (void)context;
  require(result == 0);
  end_ms = uv_now(uv_default_loop()) + 1000 * strtoull(words[4], NULL, 10);
  for (int n = 0; n < kDepth; ++n) read_next(&buffers[n], kBytes);
}

static void connected(void* context, int64_t result) {
  require(result == 0);
  rdmafs_open(fs, words[3], O_RDONLY, 0, &file, opened, context);
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  words = argv;
  fs = rdmafs_connect(uv_default_loop(), argv[1], argv[2], connected, NULL);
  uv_run(uv_default_loop(), UV_RUN_DEFAULT);
  printf("%llu\n", (unsigned long long)reads);
  return 0;
}
