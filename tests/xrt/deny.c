/* DENY=open or mmap fails that call on the NPU, as a missing permission or a low memlock would. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int denies(const char *call) { return !strcmp(getenv("DENY"), call); }

int open(const char *path, int flags, int mode) {
  if (!strcmp(path, "/dev/accel/accel0") && denies("open")) return errno = EACCES, -1;
  return REAL(open)(path, flags, mode);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
  if (flags & MAP_LOCKED && denies("mmap")) return errno = EAGAIN, MAP_FAILED;
  return REAL(mmap)(address, size, protection, flags, fd, offset);
}
