/* Shows an unmodified XRT a virtual NPU: its paths lead into the folder VIRTUAL_NPU, and its
 * ioctls go to the driver that listens on a socket there.
 *
 * VIRTUAL_NPU_DENY=open or mmap fails that call as a missing permission or a low memlock would. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define MOVED(path) moved(path, (char[PATH_MAX]){0})

enum { CONFIG_HWCTX = 0x42, GET_INFO = 0x47, TIMELINE_WAIT = 0xCA };

static const char NODE[] = "/dev/accel/accel0";
static const char *const VIRTUAL[] = {"/sys/bus/pci", "/sys/devices/virtual-npu", "/dev/accel"};

static const char *root(void) { return getenv("VIRTUAL_NPU"); }

static int denies(const char *call) {
  const char *denied = getenv("VIRTUAL_NPU_DENY");
  return denied && !strcmp(denied, call);
}

static const char *moved(const char *path, char *buffer) {
  for (size_t i = 0; i < sizeof VIRTUAL / sizeof *VIRTUAL; i++)
    if (!strncmp(path, VIRTUAL[i], strlen(VIRTUAL[i]))) {
      snprintf(buffer, PATH_MAX, "%s%s", root(), path);
      return buffer;
    }
  return path;
}

static int is_node(int fd) {
  struct stat file, node;
  return !fstat(fd, &file) && !stat(NODE, &node) && file.st_dev == node.st_dev &&
         file.st_ino == node.st_ino;
}

int stat(const char *path, struct stat *out) { return REAL(stat)(MOVED(path), out); }
int lstat(const char *path, struct stat *out) { return REAL(lstat)(MOVED(path), out); }
DIR *opendir(const char *path) { return REAL(opendir)(MOVED(path)); }
FILE *fopen(const char *path, const char *mode) { return REAL(fopen)(MOVED(path), mode); }

static int open_moved(int folder, const char *path, int flags, mode_t mode) {
  if (!strcmp(path, NODE) && denies("open")) return errno = EACCES, -1;
  return REAL(openat)(folder, MOVED(path), flags, mode);
}

#define OPEN_IN(folder)                  \
  va_list rest;                          \
  va_start(rest, flags);                 \
  mode_t mode = va_arg(rest, mode_t);    \
  va_end(rest);                          \
  return open_moved(folder, path, flags, mode)

int open(const char *path, int flags, ...) { OPEN_IN(AT_FDCWD); }
int open64(const char *path, int flags, ...) { OPEN_IN(AT_FDCWD); }
int openat(int folder, const char *path, int flags, ...) { OPEN_IN(folder); }

/* XRT wants the device to resolve to a place under /sys/devices. */
char *realpath(const char *path, char *out) {
  char resolved[PATH_MAX];
  const char *place = MOVED(path);
  if (!REAL(realpath)(place, resolved)) return NULL;
  const char *shown = place == path ? resolved : resolved + strlen(root());
  return out ? strcpy(out, shown) : strdup(shown);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
  if (flags & MAP_LOCKED && is_node(fd)) {
    if (denies("mmap")) return errno = EAGAIN, MAP_FAILED;
    flags &= ~MAP_LOCKED;
  }
  return REAL(mmap)(address, size, protection, flags, fd, offset);
}

/* The driver tells processes apart by their connections. */
static int driver(void) {
  static int connection = -1;
  if (connection < 0) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/driver", root());
    connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(connection, (struct sockaddr *)&address, sizeof address)) abort();
  }
  return connection;
}

static void put(const void *data, size_t size) {
  if (size && send(driver(), data, size, 0) != (ssize_t)size) abort();
}

static void get(void *data, size_t size) {
  if (size && recv(driver(), data, size, MSG_WAITALL) != (ssize_t)size) abort();
}

/* Sends the number, the argument and the one block that it points to. Gets errno and both back. */
static int forward(uint32_t number, char *argument, uint32_t size) {
  static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
  uint32_t block_size = number == GET_INFO        ? *(uint32_t *)(argument + 4)
                        : number == CONFIG_HWCTX  ? *(uint32_t *)(argument + 16)
                        : number == TIMELINE_WAIT ? sizeof(uint64_t)
                                                  : 0;
  void *block = block_size ? *(void **)(argument + 8) : NULL;
  uint32_t header[] = {number, size, block_size}, error;
  pthread_mutex_lock(&turn);
  put(header, sizeof header), put(argument, size), put(block, block_size);
  get(&error, sizeof error), get(argument, size), get(block, block_size);
  pthread_mutex_unlock(&turn);
  return error ? (errno = error, -1) : 0;
}

int ioctl(int fd, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void *argument = va_arg(rest, void *);
  va_end(rest);
  if (_IOC_TYPE(request) == 'd' && is_node(fd))
    return forward(_IOC_NR(request), argument, _IOC_SIZE(request));
  return REAL(ioctl)(fd, request, argument);
}
